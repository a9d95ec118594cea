# Spreads the suites in an image's /suites over pods: see docs/kubernetes.md.
# The pod meets the `restricted` Pod Security level.
apiVersion: batch/v1
kind: Job
metadata:
  name: suites
spec:
  completionMode: Indexed
  completions: 3 # the number of pods; keep SHARDS below the same
  parallelism: 3 # how many of them run at once
  # A failing suite does not fail its pod, so this retries only a pod that was lost or killed.
  backoffLimitPerIndex: 1
  activeDeadlineSeconds: 3600
  # The results are in the pods' logs, which are deleted with the Job.
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: suites
          image: localhost/suites:1
          command: [run-suites, /suites]
          # Flags for `stile run`, which hold for each suite. Keep the limits on memory and disk
          # well below the pod's, so that stile ends one suite before Kubernetes ends the pod.
          args:
            - --timeout=600
            - --max-cpu=300
            - --max-memory=1G
            - --max-disk=1G
            - --max-procs=256
          env:
            - name: SHARDS
              value: "3"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 500m, memory: 2Gi, ephemeral-storage: 4Gi}
            limits: {memory: 2Gi, ephemeral-storage: 4Gi}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {}
