"""What a watch accuses, and what it leaves alone."""
import gc
import json
import linecache
import threading
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import kiln


def source_of(frame):
    return linecache.getline(frame.file, frame.line).strip()


class Net:
    def __init__(self, tf):
        self.x = tf.placeholder(tf.float32, [None, 32])
        self.w = tf.Variable(np.ones((32, 32), "f"))
        self.y = tf.matmul(self.x, self.w)
        self.loss = tf.reduce_sum(self.y)
        self.feeds = {self.x: np.ones((8, 32))}
        self.graph_def = tf.get_default_graph().as_graph_def()
        self.session = tf.Session()
        self.session.run(tf.global_variables_initializer())

    def run(self, fetches):
        return self.session.run(fetches, self.feeds)


MISTAKES = {
    "expression": lambda tf, net: net.run(tf.argmax(net.y, 1)),
    "constant": lambda tf, net: net.run(tf.nn.relu(net.run(net.y))),
    "assign": lambda tf, net: net.run(net.w.assign(np.zeros((32, 32)))),
    "gradient": lambda tf, net: net.run(tf.gradients(net.loss, net.w)),
    "saver": lambda tf, net: (tf.train.Saver(), net.run(net.y)),
    "initializer": lambda tf, net: net.run(tf.global_variables_initializer()),
    "summary": lambda tf, net: net.run(tf.summary.scalar("loss", net.loss)),
    "import": lambda tf, net: (tf.import_graph_def(net.graph_def), net.run(net.y)),
    "model": lambda tf, net: net.run(tf.Variable(0).initializer),
    "dataset": lambda tf, net: net.run(
        tf.data.make_initializable_iterator(tf.data.Dataset.range(3)).initializer),
}


@pytest.mark.parametrize("pattern", MISTAKES)
def test_each_mistake_gets_its_own_cure(tf, pattern, capsys):
    with kiln.watch() as watch:
        net = Net(tf)
        before = len(tf.get_default_graph().get_operations())
        for _ in range(10):
            MISTAKES[pattern](tf, net)
    assert {leak.pattern for leak in watch.leaks} == {pattern}
    assert {leak.iterations for leak in watch.leaks} == {10}
    added = len(tf.get_default_graph().get_operations()) - before
    assert sum(leak.nodes for leak in watch.leaks) == added
    said = " ".join(capsys.readouterr().err.split())
    assert said.count("keeps growing") == 2  # Once when it is found, and once at the end.
    assert watch.leaks[0].cure in said


def test_a_helper_is_blamed_only_where_a_loop_calls_it(tf):
    def gram(rows):
        return tf.matmul(rows, rows, transpose_a=True)

    with kiln.watch() as watch:
        net = Net(tf)
        once = gram(net.y)
        for _ in range(8):
            net.run([once, gram(net.run(net.y))])
    [leak] = watch.leaks
    assert source_of(leak).startswith("return tf.matmul")
    assert source_of(leak.callers[0]) == "net.run([once, gram(net.run(net.y))])"
    assert 2 * 8 * 32 * 4 < leak.bytes_per_iteration < 2 * 8 * 32 * 4 + 400
    assert (leak.nodes_per_iteration, leak.ops) == (3, {"Const": 16, "MatMul": 8})


def test_short_sessions_callables_and_threads_hide_nothing(tf):
    one = tf.constant(1)

    def in_a_new_session():
        with tf.Session(graph=one.graph) as session:
            session.make_callable(-one)()

    with kiln.watch() as watch:
        for _ in range(8):
            thread = threading.Thread(target=in_a_new_session)
            thread.start()
            thread.join()
    assert [source_of(leak) for leak in watch.leaks] == ["session.make_callable(-one)()"]


def test_a_chain_leaks_though_each_link_has_a_new_input(tf):
    with kiln.watch() as watch, tf.Session() as session:
        total = tf.constant(0)
        for _ in range(8):
            total = -total
            session.run(total)
    assert [source_of(leak) for leak in watch.leaks] == ["total = -total"]


def test_two_runs_in_one_line_are_one_iteration(tf):
    one = tf.constant(1)
    with kiln.watch() as watch, tf.Session() as session:
        for _ in range(9):
            session.run(-one), session.run(-one)
    assert [(leak.iterations, leak.nodes_per_iteration) for leak in watch.leaks] == [(9, 2)]


def test_loading_each_variable_once_is_no_leak_but_doing_it_again_is(tf):
    variables = [tf.Variable(0.0) for _ in range(12)]
    with kiln.watch() as watch, tf.Session() as session:
        for epoch in range(3):
            for variable in variables:
                value = tf.constant(1.0)
                session.run(variable.assign(value))
            assert len(watch.leaks) == (2 if epoch else 0)


def test_a_first_pass_that_checks_all_variables_does_not_make_loading_them_a_leak(tf):
    variables = [tf.Variable(0.0) for _ in range(12)]

    def load(variable, unchecked):  # As Keras's set_weights() does.
        return variable.assign(1), [tf.is_variable_initialized(each) for each in unchecked]

    with kiln.watch() as watch, tf.Session() as session:
        for variable in variables:
            session.run(load(variable, variables if variable is variables[0] else []))
    assert watch.leaks == []


def test_what_a_line_builds_only_once_does_not_decide_its_cure(tf):
    one = tf.constant(1)
    with kiln.watch() as watch, tf.Session() as session:
        for step in range(8):
            session.run([-one] + [tf.Variable(0).initializer for _ in range(step == 0)])
    assert [leak.pattern for leak in watch.leaks] == ["expression"]


def test_a_budget_must_be_a_number():
    with pytest.raises(TypeError, match="max_bytes is a number, not '200M'"):
        kiln.watch(max_bytes="200M")


def test_healthy_programs_draw_no_word(tf, capsys):
    with kiln.watch(fail=True) as watch:
        net = Net(tf)
        for _ in range(5):  # Built in stages.
            net.run(tf.reduce_max(net.y))
        for _ in range(100):  # Unrolled.
            net.loss += 1
        for _ in range(12):
            net.run(net.loss)
            with tf.Graph().as_default(), tf.Session() as session:
                session.run(tf.constant(1) + 1)
    assert (watch.leaks, watch.report().runs) == ([], 30)
    assert "kiln" not in capsys.readouterr().err


def test_a_large_leak_is_named_early(tf):
    with kiln.watch() as watch, tf.Session() as session:
        for _ in range(4):
            session.run(tf.constant(np.arange(1 << 20, dtype="f")))
    assert [leak.iterations for leak in watch.leaks] == [4]


@pytest.mark.parametrize("scopes, weights, leaks", [
    (["", "", ""], [1, 1, 1], True), ([None, None, None], [1, 1, 1], True),
    (["net_0", "net_1", "net_2"], [1, 1, 1], False), ([None, None, None], [1, 2, 3], False)])
def test_three_imports_leak_unless_they_are_an_ensemble(tf, scopes, weights, leaks):
    with kiln.watch() as watch, tf.Session() as session:
        for scope, weight in zip(scopes, weights):
            with tf.Graph().as_default() as model:
                tf.constant(weight, name="w")
            session.run(tf.import_graph_def(model.as_graph_def(), None, ["w:0"], scope))
    assert [leak.pattern for leak in watch.leaks] == ["import"] * leaks


def test_a_line_is_not_its_own_caller(tf):
    with kiln.watch() as watch, tf.Session() as session:
        [session.run(tf.constant(1)) for _ in range(8)]
    assert watch.leaks[0].line not in [caller.line for caller in watch.leaks[0].callers]


def test_a_slower_leak_is_a_suspect_beside_a_sure_one(tf):
    with kiln.watch() as watch:
        net = Net(tf)
        for step in range(12):
            if step % 4 == 0:
                tf.train.Saver()
            net.run(-net.y)
    assert [leak.pattern for leak in watch.report().suspects] == ["saver"]
    assert "may leak too" in str(watch.report())


def test_fail_raises_at_the_run_and_again_if_that_was_caught(tf):
    one, caught = tf.constant(1), []
    with pytest.raises(kiln.GraphGrowthError, match="keeps growing") as last:
        with kiln.watch(fail=True), tf.Session() as session:
            for step in range(9):
                try:
                    session.run(-one)
                except RuntimeError:
                    caught.append(step)
    assert caught == [7, 8]
    assert len(last.value.report.leaks) == 1


@pytest.mark.parametrize("budget", [{"max_nodes": 10}, {"max_bytes": 85_000}])
def test_a_budget_stops_even_a_loop_that_never_runs(tf, budget):
    with pytest.raises(kiln.GraphGrowthError, match=r"budget of .*\n.* 11 nodes .*test_watch.py:"):
        with kiln.watch(**budget):
            for _ in range(100):
                tf.constant(np.arange(1000))


def test_json_and_chart(tf, tmp_path, monkeypatch):
    monkeypatch.setattr(kiln._samples, "_MOST_SAMPLES", 10)
    one = tf.constant(1)
    with kiln.watch(json=tmp_path / "a.json", chart=tmp_path / "a.svg"), tf.Session() as session:
        for _ in range(30):
            session.run(-one)
    report = json.loads((tmp_path / "a.json").read_text())
    assert report["leaks"][0]["file"] == __file__
    assert [(each["run"], each["nodes"]) for each in report["samples"]] == [
        (run, run + 1) for run in range(1, 31, 4)]
    assert all(each["resident_bytes"] > 1 << 20 for each in report["samples"])
    chart = ElementTree.parse(str(tmp_path / "a.svg"))
    lines = chart.findall("{http://www.w3.org/2000/svg}polyline")
    assert [len(line.get("points").split()) for line in lines] == [8, 8]


def test_a_watch_ends_and_keeps_no_graph_alive(tf):
    with kiln.watch() as watch:
        with tf.Graph().as_default() as graph, tf.Session() as session:
            for _ in range(8):
                session.run(tf.constant(1))
    gone = weakref.ref(graph)
    del graph, session
    gc.collect()
    assert gone() is None
    tf.Session().run(tf.constant(1))
    assert (watch.report().runs, len(watch.leaks)) == (8, 1)
