"""A bar for each race: how many times faster than TensorFlow each library is."""

COLOURS = {"feedline": "#1f6fb2", "grain": "#e08a1e", "tfrecord": "#7a7a7a"}


def draw(rates, path):
    """`rates` holds each library's rate, by workload."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    place, ticks, bars = 0.0, {}, {}
    for name, found in rates.items():
        if "tensorflow" not in found:
            continue
        ticks[place] = name.replace("_", " ")
        for library in filter(found.__contains__, COLOURS):
            ratio = found[library] / found["tensorflow"]
            bars[library] = axes.barh(place, ratio - 1, 0.9, left=1, color=COLOURS[library])
            label = f" {ratio:.0f}x" if ratio >= 10 else f" {ratio:.2g}x"
            axes.text(max(ratio, 1), place, label, va="center", size=9)
            place += 1
        place += 0.5
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed, as a multiple of TensorFlow's")
    axes.set_yticks(list(ticks), ticks.values())
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.use_sticky_edges = False
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(bars.values(), bars.keys(), frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)
