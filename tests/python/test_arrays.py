import os
import threading

import ml_dtypes
import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gatefold
from gatefold import InvalidArgument


@pytest.fixture(scope="module")
def context():
    name = gatefold.default_stream().device
    return cl.Context([next(d for p in cl.get_platforms() for d in p.get_devices() if d.name.strip() == name)])


@pytest.fixture(scope="module")
def stream(context):
    return gatefold.Stream(queue=cl.CommandQueue(context))


def test_a_result_is_of_its_input_s_kind(stream, random):
    a, b = random(3, 5), random(3, 5)
    for convert, read in [
        (np.asarray, np.asarray),
        (torch.from_numpy, torch.Tensor.numpy),
        (stream.upload, gatefold.Array.get),
        (lambda values: cl.array.to_device(stream.queue, values), cl.array.Array.get),
    ]:
        y = gatefold.sum([convert(a), b], [2, -1], stream=stream)
        assert type(y) is type(convert(a))
        assert_array_equal(read(y), 2 * a - b)


def test_host_arrays_may_have_any_strides_and_wider_types(stream, random):
    a, whole = random(5, 3).astype(np.float64), np.ones((3, 10))
    gatefold.sum([a.T, a.astype(">f4")[::-1].T], y=whole[:, ::2], stream=stream)
    assert_allclose(whole[:, ::2], a.T + a[::-1].T, atol=1e-7)
    assert_array_equal(whole[:, 1::2], 1)
    assert stream.upload(np.zeros((0, 3))).get().shape == (0, 3)
    assert_array_equal(stream.upload([[True, False]]).get(), np.array([[1, 0]], np.int32), strict=True)


def test_bf16_keeps_its_bits(stream):
    tensor = torch.tensor([1.5, -3e30, 2**-100], dtype=torch.bfloat16)
    array, back = stream.upload(tensor), torch.empty_like(tensor)
    assert array.get(back).dtype == ml_dtypes.bfloat16
    assert torch.equal(back, tensor)
    assert_array_equal(array.get().astype(np.float32), tensor.float().numpy())


def test_pyopencl_views_are_used_in_place(stream, random):
    values = random(4, 8)
    array = cl.array.to_device(stream.queue, values)
    gatefold.sum([array[1:, :3], array[1:, 3:6]], y=array[1:, :3], stream=stream)
    values[1:, :3] += values[1:, 3:6]
    assert_array_equal(array.get(), values)


@pytest.mark.parametrize("out_of_order", [False, True])
def test_pyopencl_events_are_awaited_and_recorded(context, stream, out_of_order):
    other = cl.CommandQueue(context)
    if out_of_order:
        other = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
        stream = gatefold.Stream(queue=other, shares=stream)
    x, y = (cl.array.to_device(other, np.zeros((3, 5), np.float32)) for _ in range(2))
    gatefold.sum([x, x], y=y, stream=stream).finish()
    ones, gate = np.ones((3, 5), np.float32), cl.UserEvent(context)
    x.add_event(cl.enqueue_copy(other, x.data, ones, wait_for=[gate], is_blocking=False))
    gatefold.sum([x, x], y=y, stream=stream)
    try:
        (done,) = y.events
        assert done.command_execution_status > cl.command_execution_status.RUNNING
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert_array_equal(y.get(), 2)


@pytest.mark.parametrize("wait", [gatefold.Stream.finish, lambda on: gatefold.sum([np.ones((3, 5))] * 2, stream=on)])
def test_a_wait_releases_the_gil(context, stream, wait):
    # The queue is held up until another Python thread runs. With the GIL kept, pytest's faulthandler ends the test.
    gate = cl.UserEvent(context)
    barrier = cl.enqueue_barrier(stream.queue, wait_for=[gate])
    threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    wait(stream)
    assert barrier.command_execution_status == cl.command_execution_status.COMPLETE


def test_threads_take_turns_at_a_stream(stream):
    results = {}

    def work(number):
        values = np.full((3, 5), number, np.float32)
        results[number] = {float(each) for _ in range(50) for each in gatefold.sum([values] * 2, stream=stream).flat}

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: {2.0 * number} for number in range(4)}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_instead_of_hanging(stream):
    child = os.fork()
    if child == 0:
        try:
            stream.finish()
        except gatefold.DeviceError as error:
            os._exit(7 if "spawn" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_bad_arguments_are_named_and_change_nothing(stream):
    a, y = np.ones((3, 5), np.float32), np.full((3, 5), 7, np.float32)
    wide = cl.array.Array(stream.queue, (3, 5), np.float64)
    for inputs, options, message in [
        ([a, a[:2]], {}, "shape"),
        ([wide], {}, "inputs: the type is float64"),
        ([a.astype(np.complex64)], {}, "no type that holds complex64"),
        ([np.full((3, 5), 1e300)], {}, "1e\\+300, which does not fit in float32"),
        ([np.array([2**32])], {}, "4294967296, which does not fit in int32"),
        ([np.ones((1, 1, 3, 5))], {}, "4 axes"),
        ([torch.ones(3, 5, device="meta")], {}, "only CPU tensors"),
        ([gatefold.default_stream().upload(a)], {}, "context"),
        ([a], {"scales": ["two"]}, "scales cannot be"),
        ([a], {"y": np.broadcast_to(y, (3, 5))}, "writable"),
        ([a], {"y": y.tolist()}, "writable"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            gatefold.sum(inputs, **{"y": y, **options}, stream=stream)
    assert_array_equal(y, 7)
    with pytest.raises(InvalidArgument, match="no such device"):
        gatefold.Stream("no such device")
    with pytest.raises(InvalidArgument, match="goes in queue="):
        gatefold.Stream(stream.queue)
    with pytest.raises(InvalidArgument, match="'f8' is not a type"):
        stream.empty((1,), "f8")
    with pytest.raises(InvalidArgument, match="stream is 'cpu'"):
        gatefold.sum([a], stream="cpu")
    with pytest.raises(InvalidArgument, match="CellWeights is needed, not this tuple"):
        gatefold.Gru([(a, a)])
    assert stream.device in gatefold.devices()
