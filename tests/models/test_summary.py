"""The table of `Model.summary`, and the picture of `plot_model`."""

import re
import shutil

import pytest

import kerasish
from kerasish import layers, utils


def branching(k=kerasish):
    a, b = k.Input((None, 4), name="a"), k.Input((4,), name="b")
    inner = k.Sequential([k.Input((4,), name="in"), k.layers.Dense(4, "relu", name="deep")], name="inner")
    shared = k.layers.Dense(300, name="shared", trainable=False)
    _, state = k.layers.GRU(4, return_state=True, name="gru")(a)
    return k.Model([a, b], k.layers.Add(name="sum")([shared(inner(b)), shared(state)]), name="net")


class Custom(kerasish.Model):
    def __init__(self):
        super().__init__(name="custom")
        self.first, self.unused = layers.Dense(3, name="first"), layers.Dense(2, name="unused")

    def call(self, x):
        return self.first(x)


def table(model, **arguments):
    texts = []
    model.summary(print_fn=texts.append, **arguments)
    return texts[0].splitlines()


def cells(model, **arguments):
    return [re.split(r"\s\s+", line.strip()) for line in table(model, **arguments)[4:] if "params:" not in line][:-1]


def test_a_stack(capsys):
    stack = [kerasish.Input((784,)), layers.Dense(10), layers.BatchNormalization(name="norm")]
    kerasish.Sequential(stack).summary()
    assert capsys.readouterr().out.splitlines() == [
        'Model: "sequential"',
        "-----------------------------------------------",
        "Layer (type)               Output shape  Params",
        "-----------------------------------------------",
        "dense (Dense)              (None, 10)     7,850",
        "norm (BatchNormalization)  (None, 10)        40",
        "-----------------------------------------------",
        "Total params: 7,890 (30.82 KB)",
        "Trainable params: 7,870 (30.74 KB)",
        "Non-trainable params: 20 (80 B)",
    ]


def test_a_graph_with_shared_and_nested_layers():
    assert cells(branching(), expand_nested=True, show_trainable=True) == [
        ["b (InputLayer)", "(None, 4)", "0", "-", "-"],
        ["a (InputLayer)", "(None, None, 4)", "0", "-", "-"],
        ["inner (Sequential)", "(None, 4)", "20", "b", "yes"],
        ["| deep (Dense)", "(None, 4)", "20", "in", "yes"],
        ["gru (GRU)", "(None, 4)", "120", "a", "yes"],
        ["(None, 4)"],
        ["shared (Dense)", "(None, 300)", "1,500", "inner", "no"],
        ["gru[1]"],
        ["sum (Add)", "(None, 300)", "0", "shared#1, shared#2", "-"],
    ]


def test_totals_are_those_of_keras(keras):
    ours, theirs = (re.findall(r"([\w-]+) params: ([\d,]+)", "\n".join(table(branching(k)))) for k in (kerasish, keras))
    assert ours == theirs and len(ours) == 3


def test_freezing_and_the_optimizer_show():
    model = branching()
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    model.trainable = False
    assert [line.split(" (")[0] for line in table(model)[-3:]] == [
        "Trainable params: 0",
        "Non-trainable params: 1,640",
        "Optimizer params: 282",
    ]


def test_a_subclass_shows_what_is_known():
    model = Custom()
    assert table(model)[-1].startswith("Not built yet")
    model.build((None, 5))
    assert cells(model) == [["first (Dense)", "(None, 3)", "18"], ["unused (Dense)", "?", "0 (unbuilt)"]]


def test_ops_are_rows():
    x = kerasish.Input((2,), name="x")
    assert cells(kerasish.Model(x, x * x))[1] == ["multiply (ops.multiply)", "(None, 2)", "0", "x, x"]


def test_layout_arguments():
    model = branching()
    for width in (40, 100):
        assert max(map(len, table(model, line_length=width))) == width
    assert table(model, line_length=100, positions=[0.3, 0.6, 0.7, 1])[2].index("Output shape") == 30
    assert [row[0] for row in cells(model, layer_range=["inner", "gr"])] == [
        "inner (Sequential)",
        "gru (GRU)",
        "(None, 4)",
    ]
    for arguments in ({"layer_range": ["inner", "lstm"]}, {"layer_range": "ab"}, {"positions": [0.5, 0.2]}):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            table(model, **arguments)


def edges(model, **arguments):
    pytest.importorskip("graphviz")
    source = utils.model_to_dot(model, **arguments).source
    names = dict(re.findall(r"(box_\d+) \[.*?<b>(\S+)", source))
    return sorted(f"{names[a]}>{names[b]}" for a, b in re.findall(r"(box_\d+) -> (box_\d+)", source))


def test_the_diagram_has_the_graphs_edges():
    assert edges(branching()) == ["a>gru", "b>inner", "gru>shared", "inner>shared", "shared>sum"]
    assert edges(branching(), expand_nested=True) == [
        "a>gru",
        "b>in",
        "deep>shared",
        "gru>shared",
        "in>deep",
        "shared>sum",
    ]


@pytest.mark.parametrize(
    ("switch", "text"),
    [
        ("show_shapes", "output: (None, 300)"),
        ("show_dtype", "dtype: float32"),
        ("show_layer_names", "shared (Dense)"),
        ("show_layer_activations", "activation: tanh"),
        ("show_trainable", "trainable: no"),
    ],
)
def test_each_switch_adds_its_fact(tmp_path, switch, text):
    pytest.importorskip("graphviz")
    model, path = branching(), tmp_path / "model.dot"
    for shown in (False, True):
        utils.plot_model(model, path, **{switch: shown})
        assert (text in path.read_text()) is shown


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")
def test_dot_draws_odd_names(tmp_path):
    pytest.importorskip("graphviz")
    model = kerasish.Sequential([kerasish.Input((2,)), layers.Dense(1, name='<b> & "é":0')], name='a "net"')
    utils.plot_model(model, tmp_path / "model.svg", show_layer_names=True)
    utils.plot_model(branching(), tmp_path / "model.png", expand_nested=True, rankdir="LR", dpi=50)
    assert "&lt;b&gt; &amp; &quot;é&quot;:0" in (tmp_path / "model.svg").read_text("utf-8")
    assert (tmp_path / "model.png").read_bytes().startswith(b"\x89PNG")


def test_what_cannot_be_drawn_says_why(tmp_path, monkeypatch):
    pytest.importorskip("graphviz")
    with pytest.raises(ValueError, match="not built"):
        utils.plot_model(Custom(), tmp_path / "model.png")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        utils.plot_model(branching(), tmp_path / "model.png")
    assert not list(tmp_path.iterdir())
