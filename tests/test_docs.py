"""Runs the examples in the manual as they are written, in a folder outside the checkout."""

import inspect
import re
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import stats

import valueq
from valueq.run import training

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def follow(page, cli):
    """A block with a title is a file to save; any other is run. Returns the commands."""
    commands = []
    for language, title, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(text, {})
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            commands.append(shlex.split(line)[1:])
            status, _, err = cli(*commands[-1])
            assert status == 0, f"{line}\n{err}"
    return commands


@pytest.mark.parametrize(
    "page",
    [
        "actions-and-memory.md",
        "coming-from.md",
        "compiled-environments.md",
        pytest.param("logs.md", marks=pytest.mark.slow),
        "resuming.md",
        pytest.param("sweeps.md", marks=pytest.mark.slow),
    ],
)
def test_the_examples_run(cli, page):
    follow(page, cli)
    assert list(Path().rglob("result.json"))


@pytest.mark.slow
def test_the_inventory_beats_its_rule_on_the_page_and_in_the_notebook(cli):
    import nbclient
    import nbformat

    for command in follow("daily-work.md", cli)[1:3]:
        assert re.search(r"Against store:fill_up, .*: better by", cli(*command)[1])
    notebook = nbformat.read(ROOT / "docs" / "inventory.ipynb", 4)
    nbclient.execute(notebook, timeout=300)
    _, trained, compared, _ = (cell.outputs for cell in notebook.cells if "outputs" in cell)
    assert '<progress value="20000"' in trained[0].data["text/html"]
    lows = re.findall(r"interval (\S+) to", "".join(each.text for each in compared))
    assert len(lows) == 2 and min(map(float, lows)) > 0


@pytest.mark.slow
def test_each_example_of_extending_resumes_exactly_and_ships(cli, monkeypatch):
    commands = [words for words in follow("extending.md", cli) if words[0] == "train"]
    assert len(commands) == 7
    unbroken = training.train

    def interrupted(source, learner, clock, sizes):
        for block in unbroken(source, learner, clock, sizes):
            if clock.step > 0.6 * clock.steps:
                signal.raise_signal(signal.SIGINT)
            yield block

    for *words, folder in commands:
        whole, broken = folder, folder + "-broken"
        if folder.endswith("cards-run"):  # The page has extended that one.
            whole += "-whole"
            assert cli(*words, "eval.episodes=1", whole)[0] == 0
        with monkeypatch.context() as patch:
            patch.setattr(training, "train", interrupted)
            assert cli(*words, "eval.episodes=1", broken)[0] == 130
        whole, broken = (Path(each.partition("=")[2]) for each in (whole, broken))
        for command in (["resume", broken], ["eval", broken, "episodes=2", "trust=true"]):
            status, _, err = cli(*command)
            assert status == 0, err
        one, other = (load_file(each / "policy.safetensors") for each in (whole, broken))
        np.testing.assert_equal(one, other)
        status, _, err = cli("export", broken, "policy.onnx", "trust=true")
        assert status == 0, err


def shop_return(shop, policy=None):
    """The exact expected return of an episode, under a policy or else the best possible."""
    stocks, v = np.arange(shop.CAPACITY + 1), np.zeros(shop.CAPACITY + 1)
    for time in reversed(range(70)):
        q = np.full((len(stocks), shop.LARGEST_ORDER + 1), -np.inf)
        chances = stats.poisson.pmf(np.arange(80), shop.MEAN_DEMAND[time % 7])
        for stock, order in np.ndindex(q.shape):
            if stock + order <= shop.CAPACITY:
                sold = np.minimum(np.arange(80), stock + order)
                left = stock + order - sold
                q[stock, order] = chances @ (shop.PRICE * sold - shop.HOLDING_COST * left + v[left])
                q[stock, order] -= shop.UNIT_COST * order + shop.DELIVERY_FEE * (order > 0)
        if policy:
            seen = [{"stock": [stock], "day": time % 7} for stock in stocks]
            v = q[stocks, [policy.act(each, np.isfinite(q[each["stock"][0]])) for each in seen]]
        else:
            v = q.max(axis=1)
    return v[0]


WITHOUT_VALUEQ = """
import sys
sys.modules["valueq"] = sys.modules["torch"] = None
import numpy, onnxruntime
session = onnxruntime.InferenceSession("shop.onnx")
print(*session.run(["action"], dict(numpy.load("inputs.npz")))[0])
"""


@pytest.mark.slow
def test_from_an_own_environment_to_a_shipped_policy(cli):
    follow("own-environment.md", cli)
    follow("deploying.md", cli)
    shop, policy = sys.modules[gym.spec("Inventory-v0").entry_point.__module__], valueq.load("shop")
    assert shop_return(shop, policy) >= 0.97 * shop_return(shop)

    stock, day = np.indices((31, 7)).reshape(2, -1)
    masks = stock[:, None] + np.arange(16) <= 30
    np.savez(
        "inputs.npz", **{"obs.stock": np.float32(stock[:, None]), "obs.day": day, "mask": masks}
    )
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_VALUEQ], text=True)
    expected = [
        policy.act({"stock": [s], "day": d}, m) for s, d, m in zip(stock, day, masks, strict=True)
    ]
    assert list(map(int, printed.split())) == expected


def test_the_architecture_page_shows_the_code_as_it_is():
    page = (ROOT / "docs" / "architecture.md").read_text()
    loop, update = (text for language, _, text in BLOCK.findall(page) if language == "python")
    assert update == textwrap.dedent(inspect.getsource(valueq.GradientQ.update))
    assert len(update.splitlines()) < 30
    assert textwrap.indent(loop, "    ") in inspect.getsource(training.train)


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
