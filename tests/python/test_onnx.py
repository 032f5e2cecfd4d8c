import copy
import importlib

import numpy as np
import onnx
import onnx.backend.test.case.node
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

import gatefold
from gatefold import InvalidArgument

GATES = {"GRU": 3, "LSTM": 4, "RNN": 1}

# Importing registers an operator's cases. The package's collector would make those of every operator.
for op in GATES:
    importlib.import_module(f"onnx.backend.test.case.node.{op.lower()}")
NODE_TESTS = onnx.backend.test.case.node._NodeTestCases


def run_as_onnx(layer, x, lengths=None, h0=None, c0=None):
    """Y, Y_h and Y_c in ONNX's shapes."""
    y, *states = layer(x, h0, c0, lengths=lengths)
    y = y.reshape(*x.shape[:2], layer.directions, -1)
    return [y, *(state.swapaxes(0, 1) for state in states)] if layer.batch_first else [y.swapaxes(1, 2), *states]


def model_of(nodes, constants, inputs=("X",)):
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names] for names in (inputs, "Y")
    ]
    graph = helper.make_graph(nodes, "g", *ports, [numpy_helper.from_array(v, name) for name, v in constants.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


@pytest.fixture
def one_node(random):
    def make(op, more=None, **attributes):
        directions, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * 16
        constants = {
            "W": random(directions, rows, 8),
            "R": random(directions, rows, 16),
            "B": random(directions, 2 * rows),
        }
        constants |= more or {}
        inputs = ["X", *(name if constants[name] is not None else "" for name in constants)]
        node = helper.make_node(op, inputs, ["Y"], **{"hidden_size": 16, **attributes})
        return model_of([node], {name: values for name, values in constants.items() if values is not None})

    return make


def onnx_runtime(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": x})[0]


def test_the_package_has_cases_for_each_operator():
    assert {case.model.graph.node[0].op_type for case in NODE_TESTS} == set(GATES)


@pytest.mark.parametrize("case", NODE_TESTS, ids=lambda case: case.name)
def test_the_onnx_package_s_node_tests(case):
    (node,), ((inputs, expected),) = case.model.graph.node, case.data_sets
    values = dict(zip((port.name for port in case.model.graph.input), inputs, strict=True))
    weights = {name: values[name] for name in [*node.input[1:4], *node.input[7:]] if name}
    layer = gatefold.from_onnx(case.model, inputs=weights)
    results = run_as_onnx(layer, values[node.input[0]], *map(values.get, node.input[4:7]))
    named = [result for name, result in zip(node.output, results, strict=False) if name]
    for result, answer in zip(named, expected, strict=True):
        assert_allclose(result, answer, rtol=case.rtol, atol=case.atol, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "hidden", "options", "export"),
    [
        ("GRU", 16, {"num_layers": 2, "bidirectional": True}, {}),
        ("GRU", 64, {}, {}),
        ("GRU", 128, {}, {}),
        ("LSTM", 16, {}, {}),
        ("LSTM", 64, {}, {}),
        ("LSTM", 128, {}, {}),
        ("RNN", 16, {"num_layers": 2, "bidirectional": True}, {}),
        ("RNN", 64, {"bias": False}, {}),
        ("RNN", 128, {"nonlinearity": "relu"}, {}),
        ("RNN", 16, {"nonlinearity": "relu"}, {"dynamo": False}),
    ],
)
def test_pytorch_s_default_exports(tmp_path, random, name, hidden, options, export):
    module, y = getattr(torch.nn, name)(8, hidden, **options).eval(), random(2, 3, 8)
    expected = module(torch.from_numpy(y))[0].detach()
    torch.onnx.export(module, (torch.from_numpy(y),), tmp_path / "model.onnx", verbose=False, **export)
    for node in range(module.num_layers):
        y = gatefold.from_onnx(tmp_path / "model.onnx", node)(y)[0]
    assert_allclose(y, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_an_unrolled_rnn_is_imported_only_as_it_was_exported(random):
    module, x, h0 = torch.nn.RNN(8, 16, batch_first=True).eval(), random(2, 3, 8), random(1, 2, 16)
    inputs = torch.from_numpy(x), torch.from_numpy(h0)
    exported = torch.onnx.export(module, inputs, verbose=False).model_proto
    y = gatefold.from_onnx(exported)(x.swapaxes(0, 1), h0)[0]
    assert_allclose(y.swapaxes(0, 1), module(*inputs)[0].detach(), atol=1e-6)

    def sum_of_step(nodes, step):
        activation = [node for node in nodes if node.op_type == "Tanh"][step]
        return next(node for node in nodes if node.output == activation.input)

    def other_weights(graph):
        graph.initializer.append(numpy_helper.from_array(random(16, 16), "other"))
        [node for node in graph.node if node.op_type == "MatMul"][-1].input[1] = "other"

    def repeated_frame(graph):
        sum_of_step(graph.node, 2).input[1] = sum_of_step(graph.node, 1).input[1]

    def folded_start(graph):
        graph.initializer.append(numpy_helper.from_array(h0, "start"))
        sum_of_step(graph.node, 0).input[0] = "start"

    for spoil in (other_weights, repeated_frame, folded_start):
        model = copy.deepcopy(exported)
        spoil(model.graph)
        with pytest.raises(InvalidArgument, match="dynamo=False"):
            gatefold.from_onnx(model)


def test_attributes_and_constant_inputs_agree_with_onnx_runtime(tmp_path, one_node, random):
    model = one_node(
        "GRU",
        {"lengths": np.array([5, 2, 4], np.int32), "h0": random(2, 3, 16)},
        direction="bidirectional",
        clip=0.7,
        activations=["HardSigmoid", "Relu"] * 2,
        activation_alpha=[0.3] * 2,
        activation_beta=[0.5] * 2,
    )
    layer, x = gatefold.from_onnx(model), random(5, 3, 8)
    expected = onnx_runtime(model, x)
    assert_allclose(run_as_onnx(layer, x)[0], expected, atol=1e-6)

    with pytest.raises(InvalidArgument, match="constants for lengths and h0"):
        layer.save(tmp_path / "layer")
    constants, layer.defaults = layer.defaults, {}
    layer.save(tmp_path / "layer")
    assert_allclose(run_as_onnx(gatefold.load_recurrent(tmp_path / "layer"), x, **constants)[0], expected, atol=1e-6)


def test_layout_1_turns_the_data_and_a_constant_state(one_node, random):
    h0, x = random(1, 3, 16), random(5, 3, 8)
    model = one_node("GRU", {"lengths": None, "h0": h0}, linear_before_reset=1)
    expected = onnx_runtime(model, x)
    model.graph.node[0].attribute.append(helper.make_attribute("layout", 1))
    model.graph.initializer[-1].CopyFrom(numpy_helper.from_array(h0.swapaxes(0, 1), "h0"))
    assert_allclose(
        run_as_onnx(gatefold.from_onnx(model), x.swapaxes(0, 1))[0], expected.transpose(2, 0, 1, 3), atol=1e-6
    )


def test_weights_are_folded_across_a_subgraph(random):
    def branch(*nodes):
        return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=nodes[-1].output[0])])

    inner = branch(
        helper.make_node("DequantizeLinear", ["bytes", "scale"], ["W"]),
        helper.make_node("GRU", ["X", "W", "R"], ["inner"], hidden_size=16, linear_before_reset=1),
    )
    nodes = [
        helper.make_node("Constant", [], ["turned"], value=numpy_helper.from_array(random(16, 48, 1))),
        helper.make_node("Transpose", ["turned"], ["R"]),
        helper.make_node(
            "If", ["yes"], ["Y"], then_branch=inner, else_branch=branch(helper.make_node("Neg", ["turned"], ["other"]))
        ),
    ]
    constants = {"bytes": (random(1, 48, 8) * 100).astype(np.int8), "scale": np.float32(0.01), "yes": np.array(True)}
    model, x = model_of(nodes, constants), random(5, 3, 8)
    opset = model.opset_import[0]
    opset.version, model.ir_version = 19, 9
    expected = onnx.reference.ReferenceEvaluator(model).run(None, {"X": x})[0]
    assert_allclose(run_as_onnx(gatefold.from_onnx(model), x)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        (
            "GRU",
            {"direction": "bidirectional", "activations": ["Sigmoid", "Tanh", "Sigmoid", "Relu"]},
            "two directions",
        ),
        ("RNN", {"direction": "bidirectional", "activations": ["Tanh", "Relu"]}, "two directions"),
        ("GRU", {"direction": "bidirectional", "activations": ["Sigmoid", "Tanh"]}, "2 entries, not 4"),
        ("GRU", {"activations": ["Sigmoid", "Softsign"]}, "Softsign"),
        ("GRU", {"activations": ["HardSigmoid", "Tanh"], "activation_beta": [0.25]}, "activation_beta is 0.25"),
        ("LSTM", {"activations": ["Sigmoid", "Tanh", "Relu"]}, "second and third"),
        ("LSTM", {"input_forget": 1}, "input_forget"),
        ("GRU", {"hidden_size": 8}, "hidden_size"),
        ("GRU", {"direction": "sideways"}, "direction"),
        ("GRU", {"zoneout": 0.5}, "unknown attributes: zoneout"),
    ],
)
def test_what_it_cannot_express_is_refused(one_node, op, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        gatefold.from_onnx(one_node(op, **attributes))


def test_the_node_and_its_weights_must_be_found(tmp_path, random):
    nodes = [helper.make_node("RNN", [x, "W", "R"], [y], name=y) for x, y in ("XZ", "ZY")]
    model = model_of(nodes, {"R": random(1, 16, 16)}, "XW")
    (tmp_path / "text.onnx").write_text("not a model")
    for arguments, message in [
        ((model,), r"0 or 'Z' \(RNN\), 1 or 'Y'"),
        ((model, 2), "node is 2"),
        ((model, "Y"), "W is not constant"),
        ((model_of([], {}),), "dynamo=False"),
        ((tmp_path / "text.onnx",), "not an ONNX model"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            gatefold.from_onnx(*arguments)
    with pytest.raises(InvalidArgument, match="no input named w"):
        gatefold.from_onnx(model, 0, inputs={"w": 0})
