"""`gpuclust info`."""

from typing import Annotated

import typer

from gpuclust.cli.terminal import plain_messages, say


def info(
    check: Annotated[
        bool, typer.Option("--check", help="Compare the GPU's results with the CPU's.")
    ] = False,
) -> None:
    """Show versions and devices, and why a GPU is not in use."""
    from gpuclust import diagnostics
    from gpuclust.ops.gpu import GpuUnavailableError
    from gpuclust.ops.host import thread_count

    with plain_messages():
        for name, version in diagnostics.versions().items():
            say(f"{name:<18}{version or 'not installed'}")
        say(f"{'CPU threads':<18}{thread_count()}")
        try:
            for index, description in enumerate(diagnostics.gpus()):
                say(f"{f'GPU {index}':<18}{description}")
        except GpuUnavailableError as error:
            if check:
                raise
            say(f"{'GPU':<18}none in use: {error}")
        if not check:
            return
        say()
        comparisons = diagnostics.compare_with_cpu("cuda")
        for comparison in comparisons:
            verdict = "ok" if comparison.ok else "MISMATCH"
            say(f"{verdict:<10}{comparison.name} (error {comparison.error:.1e})")
        if not all(comparison.ok for comparison in comparisons):
            say("The GPU's results differ from the CPU's; use --device cpu.", stderr=True)
            raise typer.Exit(1)
        say("The GPU's results match the CPU's.")
