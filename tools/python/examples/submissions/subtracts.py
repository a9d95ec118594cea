from pathlib import Path

first, second = map(int, input().split())
Path("answer").write_text(str(first - second))
