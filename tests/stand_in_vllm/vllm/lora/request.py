from pathlib import Path


class LoRARequest:
    def __init__(self, name, number, path):
        self.name, self.number, self.path = name, number, path
        self.files = sorted(file.name for file in Path(path).iterdir())
