"""matplotlib draws the same picture from a host tensor as from its numpy array."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import edutensor as et

RANDOM = np.random.default_rng(0)
X, Y = np.meshgrid(np.arange(4.0), np.arange(6.0))
ARRAYS = {
    "x": np.arange(6.0),
    "y": RANDOM.random(6) + 0.1,
    "z": RANDOM.random(6),
    "column": RANDOM.random((6, 1)),
    "pairs": RANDOM.random((6, 2)),
    "X": X,
    "Y": Y,
    "Z": RANDOM.random((6, 4)),
    "rgb": RANDOM.random((6, 4, 3)),
    "signal": RANDOM.normal(size=600),
}
ARRAYS = {name: values.astype("f") for name, values in ARRAYS.items()}
ARRAYS["labels"] = np.array([0, 1, 2, 0, 1, 2])
CALLS = """
plot(y); plot(x, y); plot(pairs); plot(x, pairs); plot(column); plot(X, Z); plot(list(y))
plot(x[1], y[1], "o"); plot(labels); plot(y > 0.5); step(x, y); semilogy(x, pairs); loglog(y, y)
hist(y); hist(column, bins=2); hist(pairs); hist([y, z]); hist(y, bins=x); hist(y, weights=z)
hist(labels); hist(y, range=(y.min(), y.max())); hist2d(x, y); hexbin(x, y, gridsize=3); ecdf(y)
stairs(y); stairs(y[:5], x); stem(y); stem(x, y); pie(y); pie(y, explode=z / 9); eventplot(pairs)
scatter(x, y); scatter(x, y, c=z, s=y * 99); scatter(x, y, c=labels); scatter(column, column)
scatter(X, Y, c=Z); scatter(x, y, c=rgb[:, 0]); scatter(*pairs.T); scatter(x[0], y[0])
bar(x, y); bar(x, y, bottom=z, yerr=z); barh(x, y, height=z); bar(list("abcdef"), y)
errorbar(x, y, z); errorbar(x, y, pairs.T, xerr=z); fill(x, y); fill_between(x, y, z)
fill_between(x, y, z, where=y > z); fill_betweenx(x, y); stackplot(x, y, z); stackplot(x, pairs.T)
boxplot(y); boxplot(pairs); boxplot([y, z]); boxplot(pairs, positions=x[:2]); violinplot(y)
violinplot(pairs); hlines(y, 0, x); vlines(x, z, y); axhline(y.mean()); axvline(x[2])
axvspan(x[1], x[2]); axline(pairs[0], pairs[1]); text(z[0], z[1], "a"); annotate("a", pairs[0])
arrow(*pairs[0], *pairs[1]); set_xticks(x); set_ylim(y.min(), y.max())
set_xlim(x[:2]); imshow(Z); imshow(rgb); imshow(Z > 0.5); imshow(Z.T, vmin=Z.min(), extent=x[:4])
imshow(Z, alpha=Z); matshow(Z); spy(Z > 0.5); pcolor(Z); pcolor(X, Y, Z); pcolormesh(Z)
pcolormesh(X, Y, Z); pcolormesh(X[0], x, Z); pcolormesh(X, Y, Z, shading="gouraud"); pcolorfast(Z)
contour(Z); contour(X, Y, Z); contourf(X, Y, Z, levels=x / 5); contourf(X[0], x, Z); quiver(Z, Z)
quiver(X, Y, Z, Z, Z); quiver(x, y, z, z); barbs(X, Y, Z * 20, Z); acorr(signal)
tricontourf(x, y, z); tripcolor(x, y, z); triplot(x, y); psd(signal); specgram(signal)
magnitude_spectrum(signal); plot("a", data={"a": y})
3d plot(x, y, z); 3d scatter(x, y, z, c=z); 3d plot_surface(X, Y, Z); 3d plot_wireframe(X, Y, Z)
3d contour(X, Y, Z); 3d plot_trisurf(x, y, z); 3d bar3d(x, y, 0, 1, 1, z)
"""


def picture(call, convert):
    figure = Figure((2, 2), 50)
    axes = figure.add_subplot(projection="3d" if call.startswith("3d") else None)
    if not call.startswith("set_"):  # the ticks take most of the time to draw
        axes.set_axis_off()
    values = {name: convert(array) for name, array in ARRAYS.items()}
    eval(f"axes.{call.removeprefix('3d ')}", {"axes": axes, **values})
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


@pytest.mark.parametrize("call", CALLS.strip().replace("\n", "; ").split("; "))
def test_a_tensor_is_drawn_as_its_array_is(call):
    if "range=" in call and np.lib.NumpyVersion(np.__version__) < "2.4.0":
        pytest.skip("an older numpy cannot ask a tensor for its dtype")
    assert np.array_equal(picture(call, et.tensor), picture(call, np.array))


def test_bars_stand_at_whole_numbers():
    """Their edges are float32 where numpy's are float64, which can move one by a pixel."""
    bars = Figure().add_subplot().bar(et.arange(3), et.tensor([2.0, 5.0, 1.0]))
    np.testing.assert_allclose([bar.get_x() for bar in bars], [-0.4, 0.6, 1.6], 1e-6)
    assert [bar.get_height() for bar in bars] == [2, 5, 1]
