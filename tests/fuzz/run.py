"""Fuzzes one harness with atheris. See README.md."""

import argparse
import importlib
import tempfile
from pathlib import Path

HARNESSES = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.py"))


def load(name):
    return importlib.import_module(f"tests.fuzz.fuzz_{name}")


def main():
    import atheris

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", choices=HARNESSES)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check one saved input, and stop")
    options = parser.parse_args()
    if options.replay:
        return load(options.harness).check(options.replay.read_bytes())

    with atheris.instrument_imports(include=["agentls", "agentls_protocol"]):
        harness = load(options.harness)
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{options.harness}-"))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(harness.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={options.seconds}", "-timeout=20", f"-artifact_prefix={folder}/"]
    if words := getattr(harness, "WORDS", ()):
        lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words)
        (folder / "words").write_text("".join(lines))
        flags.append(f"-dict={folder / 'words'}")
    atheris.Setup(["fuzz", str(corpus), *flags], harness.check, custom_mutator=getattr(harness, "mutate", None))
    return atheris.Fuzz()


if __name__ == "__main__":
    main()
