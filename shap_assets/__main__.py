import gc

from shap_assets.cli import main


def run() -> int:
    """Run a command as a process of its own. Left alone, the collector would spend a second on the libraries."""
    gc.set_threshold(100_000)
    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(run())
