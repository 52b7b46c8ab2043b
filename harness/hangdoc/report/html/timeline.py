"""Plots CPU and GPU activity up to the moment of a snapshot."""

from dataclasses import dataclass

from hangdoc.model import Tick

WIDTH, HEIGHT = 400, 60
_MOST_STEPS = 200


@dataclass
class Plot:
    name: str
    peak: str
    path: str
    seconds: float
    width: int = WIDTH
    height: int = HEIGHT


def plot_timeline(ticks: list[Tick]) -> list[Plot]:
    seconds = max((tick.at_s for tick in ticks), default=0.0)
    if seconds <= 0:
        return []
    cpu = [(tick.at_s, tick.cpu_cores) for tick in ticks]
    loads = [(tick.at_s, tick.gpu_percent) for tick in ticks if tick.gpu_percent is not None]
    gpu = [(at_s, float(min(max(load, 0), 100))) for at_s, load in loads]
    cores = max(value for _, value in cpu)
    plots = [Plot("CPU", f"{cores:.1f} cores", _steps(cpu, seconds, max(cores, 1.0)), seconds)]
    if gpu:
        percent = max(value for _, value in gpu)
        plots.append(Plot("GPU", f"{percent:.0f}%", _steps(gpu, seconds, 100), seconds))
    return plots


def _steps(points: list[tuple[float, float]], seconds: float, top: float) -> str:
    """Each tick tells of the time since the one before. Where ticks crowd, the peak is kept."""
    peaks: dict[int, float] = {}
    for at_s, value in points:
        step = round(max(at_s, 0) / seconds * _MOST_STEPS)
        peaks[step] = max(peaks.get(step, 0.0), value)
    outline = "".join(
        f"V{HEIGHT * (1 - value / top):.1f}H{WIDTH * step / _MOST_STEPS:.1f}"
        for step, value in sorted(peaks.items())
    )
    return f"M0 {HEIGHT}{outline}V{HEIGHT}Z"
