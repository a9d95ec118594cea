# A GitHub Actions workflow that spreads suites over runners as job.yaml spreads them over pods.
# Copy it to .github/workflows/, and see docs/kubernetes.md. It expects your suites in suites/ and
# stile's source in third_party/stile, for example as a submodule.
name: suites
on: [push, pull_request]

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2]
    env:
      JOB_COMPLETION_INDEX: ${{ strategy.job-index }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
          persist-credentials: false
      - name: Build the image
        working-directory: third_party/stile
        run: docker build -f tools/containers/Containerfile -t stile .
      - name: Run this share of the suites
        run: |
          docker run --rm --read-only --cap-drop all --security-opt no-new-privileges \
            --network none --tmpfs /tmp:exec --volume "$PWD/suites:/suites:ro" \
            --env JOB_COMPLETION_INDEX --env SHARDS stile \
            run-suites /suites --timeout=600 --max-cpu=300 --max-memory=1G --max-disk=1G \
            --max-procs=256 >"$RUNNER_TEMP/shard-$JOB_COMPLETION_INDEX.jsonl"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard-*.jsonl

  gather:
    needs: shard
    # Also when a shard was lost, so that its suites count as failed.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/shards
      - name: Report
        run: awk 1 "$RUNNER_TEMP"/shards/*.jsonl | third_party/stile/tools/containers/gather.py
