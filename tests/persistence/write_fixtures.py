"""Store a model file of each case that has none, with the answers that it gives.

python -m tests.persistence.write_fixtures           # only those that are missing
python -m tests.persistence.write_fixtures NAME ...  # these too; never for a released version
"""

import argparse
import json
from pathlib import Path

from gpuclust.persistence.files import save
from gpuclust.persistence.registry import VERSION
from tests.persistence.cases import answers, cases

FIXTURES = Path(__file__).parent / "fixtures"
CURRENT = FIXTURES / f"v{VERSION}"


def stored_file(name):
    """The oldest file of a case."""
    return min(FIXTURES.glob(f"v*/{name}.gpuclust"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    CURRENT.mkdir(parents=True, exist_ok=True)
    for name, (model, X) in cases().items():
        path = CURRENT / f"{name}.gpuclust"
        if name in names or not any(FIXTURES.glob(f"v*/{path.name}")):
            save(model.fit(X), path)
            path.with_suffix(".json").write_text(json.dumps(answers(model, X)) + "\n")
            print(path)


if __name__ == "__main__":
    main()
