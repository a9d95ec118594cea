from pathlib import Path

Path("answer").write_text(str(sum(map(int, input().split()))))
