"""What is particular to kiln.Session. test_programs.py compares it with TensorFlow's."""
import threading

import numpy as np
import pytest

import kiln


def test_it_is_a_drop_in_for_a_graph_that_was_built_before(tf):
    total = tf.constant(1) + 2
    with kiln.Session() as session:
        assert isinstance(session, tf.Session) and total.eval() == 3
        assert session.memory() > 0
    assert session.memory() == 0
    interactive = kiln.InteractiveSession()
    assert total.eval() == 3 and interactive.memory() > 0
    interactive.close()


def test_other_sessions_stay_on_tensorflow(tf):
    called = tf.py_func(lambda: np.int32(4), [], tf.int32)
    kiln.Session().close()
    with kiln.run_sessions():
        pass
    assert tf.Session().run(called) == 4


def test_only_new_nodes_are_imported_and_sessions_share_them(tf, monkeypatch):
    x = tf.placeholder(tf.int32, name="x")
    looped = tf.while_loop(lambda i: i < 3, lambda i: i + 1, [x])
    kiln.Session().run(looped, {x: 0})
    sent, extend = [], kiln._native.Graph.extend

    def record(graph, graph_def, lines):
        sent.append([node.name for node in tf.GraphDef.FromString(graph_def).node])
        extend(graph, graph_def, lines)

    monkeypatch.setattr(kiln._native.Graph, "extend", record)
    negated = tf.negative(looped, name="negated")
    assert [kiln.Session().run(negated, {x: 0}) for _ in range(2)] == [-3, -3]
    assert sent == [["negated"]]


def test_an_error_has_the_node_and_its_python_line(tf):
    x = tf.placeholder(tf.float32, name="x")
    product = tf.matmul(x, x)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_session.py:\d+") as error:
        kiln.Session().run(product, {x: np.ones((2, 3))})
    assert error.value.op is product.op


def test_missing_ops_get_one_message(tf):
    called = [tf.py_func(lambda: 1.0, [], tf.float64) for _ in range(2)]
    tf.FIFOQueue(1, tf.int32)
    session = kiln.Session()
    message = r"(?s)PyFunc: .*test_session.py.* and 1 more.*FIFOQueueV2.*kiln watch"
    with pytest.raises(tf.errors.UnimplementedError, match=message):
        session.run(called)
    assert session.run(called[0] + 1, {called[0]: 1}) == 2


def test_what_kiln_cannot_do_is_refused(tf):
    one = tf.constant(1)
    with pytest.raises(tf.errors.UnimplementedError, match="partial_run"):
        kiln.Session().partial_run_setup([one])
    with pytest.raises(ValueError, match="on_growth"):
        kiln.Session(on_growth="ignore")
    with pytest.raises(tf.errors.ResourceExhaustedError, match="limit"):
        kiln.Session(memory_limit=1 << 20).run(tf.random_uniform([1 << 20]))


def test_it_warns_of_a_leak_by_itself(tf, capsys):
    one = tf.constant(1)
    for on_growth, warnings in (("allow", 0), ("warn", 1)):
        session = kiln.Session(on_growth=on_growth)
        for _ in range(20):
            session.run(-one)
        assert capsys.readouterr().err.count("session.run(-one)") == warnings
    kiln.Session(on_growth="forbid")
    with pytest.raises(RuntimeError, match="finalized"):
        tf.negative(one)


def test_memory_stays_flat(tf):
    x, w = tf.placeholder(tf.float32, [None, 64]), tf.Variable(tf.ones([64, 64]))
    train = tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.matmul(x, w)))
    session = kiln.Session()
    session.run(tf.global_variables_initializer())
    sizes = []
    for _ in range(50):
        session.run(train, {x: np.ones((8, 64))})
        sizes.append(session.memory())
    assert len(set(sizes[5:])) == 1


def test_results_that_are_kept_do_not_count_towards_the_limit(tf):
    x = tf.placeholder(tf.float32, [])
    filled, session = tf.fill([1 << 16], x), kiln.Session(memory_limit=2 << 20)
    kept = [session.run(filled, {x: i}) for i in range(20)]
    session.close()
    assert [result[-1] for result in kept] == list(range(20))


def test_closing_cancels_a_run(tf):
    endless = tf.while_loop(lambda i: i >= 0, lambda i: i * 1, [0])
    session = kiln.Session()
    threading.Timer(0.2, session.close).start()
    with pytest.raises((tf.errors.CancelledError, RuntimeError)):
        session.run(endless)
