"""`convert(model, optimizer)` trains the model that torch's optimiser alone would."""

import copy
import gc
import io
import math
import pickle
import re
import threading

import numpy as np
import pytest
import torch
import torch.utils.checkpoint
from torch import nn
from torch.testing import assert_close

import hotrow.torch as ht

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant")
ROWS, WIDTH = 20_000, 5
DEVICE = "cpu"  # the tests of the GPU run some of these again
# The class, its options, and whether the layer is sparse.
RULES = {
    "SGD": ("SGD", {"lr": 0.1}, False),
    "SGD-sparse": ("SGD", {"lr": 0.1, "maximize": True}, True),
    "SGD-decay": ("SGD", {"lr": 0.1, "weight_decay": 0.01}, False),
    "momentum": ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}, False),
    "nesterov": (
        "SGD",
        {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01},
        False,
    ),
    "Adagrad": ("Adagrad", {"lr": 0.1, "lr_decay": 0.01, "initial_accumulator_value": 0.1}, False),
    "Adagrad-sparse": ("Adagrad", {"lr": 0.1}, True),
    "SparseAdam": ("SparseAdam", {"lr": 0.01}, True),
    "Adam": ("Adam", {"lr": 0.01, "maximize": True}, False),
    "AdamW": ("AdamW", {"lr": 0.01, "weight_decay": 0.1}, False),
    "AdamW-fused": ("AdamW", {"lr": 0.01, "betas": (0.9, 0.95), "fused": True}, False),
    "AdamW-foreach": ("AdamW", {"lr": 0.01, "betas": (0.99, 0.95), "foreach": True}, False),
}


class Run:
    """A table, and a seeded series of batches in which a few rows are hot and most are rare."""

    def __init__(self, rule="AdamW", converted=True, dtype=None, kind=nn.Embedding, **options):
        torch.manual_seed(0)
        name, settings, sparse = RULES[rule] if isinstance(rule, str) else rule
        self.layer = kind(ROWS, WIDTH, sparse=sparse, **options).to(DEVICE, dtype or torch.float32)
        self.optimizer = getattr(torch.optim, name)(self.layer.parameters(), **settings)
        self.random, self.scale = torch.Generator().manual_seed(1), 1
        if converted:
            assert ht.convert(self.layer, self.optimizer) is self.layer

    def loss(self):
        ids = (torch.rand(16, 3, generator=self.random) ** 4 * ROWS).long()
        rows = self.layer(ids.to(DEVICE))
        wanted = torch.randn(rows.shape, generator=self.random).to(DEVICE)
        return (rows - wanted).square().mean() * self.scale

    def step(self):
        self.optimizer.zero_grad()
        self.loss().backward()
        self.optimizer.step()

    def steps(self, count=12):
        for _ in range(count):
            self.step()
        return self

    def state(self):
        return self.layer.state_dict(), self.optimizer.state_dict()["state"]

    def is_taken(self):
        return "taken over" in ht.explain(self.layer)

    def is_stale(self):
        return type(self.layer.weight) is not nn.Parameter


def both(program, *arguments, **options):
    """Runs `program` with hotrow and without, and compares what it returns and what it learns."""
    runs = [Run(*arguments, converted=converted, **options) for converted in (True, False)]
    assert_close(*map(program, runs), atol=2e-5, rtol=2e-5)
    was_taken = runs[0].is_taken()
    assert_close(*(run.state() for run in runs), atol=2e-5, rtol=2e-5)
    return was_taken


def distance(found, expected):
    return float((found.double() - expected).norm())


def assert_as_exact_as_torch(rule, steps, scale=1):
    def trained(converted, dtype):
        run = Run(rule, converted, dtype)
        run.scale, (group,) = scale, run.optimizer.param_groups
        lr, betas = group["lr"], group.get("betas")
        for step in range(steps):
            group["lr"] = lr * min(step / 20, (1 + math.cos(3 * step / steps)) / 2)
            if betas and betas[0] == 0.9:
                group["betas"] = (0.9 + 0.04 * math.sin(step / 30), betas[1])
            run.step()
        assert run.is_taken() == converted
        return run.layer.weight.detach()

    exact = trained(False, torch.float64)
    assert distance(trained(True, None), exact) < 3 * distance(trained(False, None), exact)


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_a_thousand_scheduled_steps_are_as_exact_as_torchs(rule):
    assert_as_exact_as_torch(rule, 1000)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-4, 1e-6])
@pytest.mark.parametrize("rule", ["AdamW", "AdamW-fused", "AdamW-foreach"])
def test_gradients_near_eps_too(rule, scale):
    assert_as_exact_as_torch(rule, 400, scale)


@pytest.mark.parametrize("rule", RULES)
def test_the_weights_and_the_state_are_torchs(rule):
    assert both(lambda run: [run.steps().loss()], rule)


@pytest.mark.parametrize(
    "options",
    [
        {"padding_idx": 0},
        {"max_norm": 1.5},
        {"scale_grad_by_freq": True},
        {"kind": nn.EmbeddingBag, "mode": "mean", "padding_idx": 0},
        {"kind": nn.EmbeddingBag, "mode": "max"},
    ],
    ids=str,
)
def test_the_layers_options_hold(options):
    assert both(lambda run: run.steps().loss(), **options)


@pytest.mark.parametrize("rule", ["SGD-sparse", "Adagrad-sparse", "SparseAdam"])
@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("starts", [[0, 1, 2, 3], [0, 0, 2, 3]], ids=str)
def test_bags_of_one_id_and_bags_that_only_seem_so(rule, mode, starts):
    def program(run):
        for ids in torch.tensor([[7, 3, 7, 9], [3, 3, 1, 0]], device=DEVICE):
            run.optimizer.zero_grad()
            rows = run.layer(ids, torch.tensor(starts, device=DEVICE))
            rows.square().sum().backward()
            run.optimizer.step()
        return rows

    assert both(program, rule, kind=nn.EmbeddingBag, mode=mode)


@pytest.mark.parametrize("bad", [-1, ROWS])
def test_a_bad_id_in_a_bag_of_one_is_named(bad):
    run = Run("SGD-sparse", kind=nn.EmbeddingBag)
    with pytest.raises(IndexError, match=rf"\[1\] is {bad}, but the table has {ROWS} rows"):
        run.layer(torch.tensor([0, bad]), torch.tensor([0, 1]))


def test_a_small_table_guards_its_ids_again_once_its_optimizer_is_gone(monkeypatch):
    monkeypatch.setattr("hotrow.torch._functional.OWNERS", ())  # earlier tests may have left some
    layer, ids = nn.Embedding(5, 2), torch.tensor([3])
    optimizer = torch.optim.Adam(layer.parameters())
    ht.convert(layer, optimizer)
    with pytest.raises(RuntimeError, match="inplace"):  # as in torch
        (layer(ids) + ids.add_(1)).sum().backward()
    del optimizer
    gc.collect()
    (layer(ids) + ids.zero_()).sum().backward()
    assert layer.weight.grad[:, 0].tolist() == [0, 0, 0, 0, 1]


def test_a_small_table_that_grows_is_taken_over():
    layer = nn.Embedding(5, WIDTH)
    optimizer = torch.optim.AdamW(layer.parameters())
    ht.convert(layer, optimizer)
    layer.weight.data = torch.ones(ROWS, WIDTH)
    for _ in range(2):
        optimizer.zero_grad()
        layer(torch.tensor([3])).sum().backward()
        optimizer.step()
    assert "taken over" in ht.explain(layer)


def test_a_collection_with_groups_of_its_own():
    def trained(converted):
        torch.manual_seed(0)
        tables = ht.EmbeddingBagCollection([(ROWS, 4), (9, 2), (ROWS, 3)], features=[0, 1, 2, 0])
        tables.to(DEVICE)
        first, *others = tables.parameters()
        optimizer = torch.optim.AdamW([first], 0.1)
        ht.convert(tables, optimizer if converted else None)
        optimizer.add_param_group({"params": others, "betas": (0.5, 0.9), "weight_decay": 0})
        for _ in range(9):
            optimizer.zero_grad()
            weights = torch.rand(8, 2, requires_grad=True, device=DEVICE)
            tables(torch.randint(9, (8, 2), device=DEVICE), None, weights).square().sum().backward()
            optimizer.step()
        paths = ["taken over" in line for line in ht.explain(tables).splitlines()]
        assert paths == [converted, False, converted]
        return weights.grad, tables.state_dict()

    assert_close(trained(True), trained(False), atol=1e-4, rtol=1e-4)


# Between the backward pass and the step

EDITS_OF_ROWS = {
    "nothing": lambda table: None,
    "clip-norm": lambda table: nn.utils.clip_grad_norm_(table, 0.01),
    "clip-norm-foreach": lambda table: nn.utils.clip_grad_norm_(table, 0.01, 1, foreach=True),
    "clip-largest": lambda table: nn.utils.clip_grad_norm_(table, 0.01, math.inf),
    "clip-value": lambda table: nn.utils.clip_grad_value_(table, 0.001),
    "hotrows-clip": lambda table: ht.clip_grad_norm_(table, 0.01),
    "scale": lambda table: table.grad.detach().mul_(0.5).div_(3).norm(),
    "zero": lambda table: table.grad.zero_().norm(math.inf),
    "facts": lambda table: [*table.shape, *table.grad.shape, table.grad.is_sparse, table.numel()],
}
EDITS_OF_ALL = {
    "data": lambda table: table.grad.data.mul_(0.5).norm(),
    "lend": lambda table: (x := torch.empty(0), setattr(x, "data", table.grad.data), x.sum())[2],
    "read": lambda table: table.grad.sum(0),
    "numpy": lambda table: table.grad.numpy().copy(),
    "copy": lambda table: (copy.deepcopy(table.grad), pickle.loads(pickle.dumps(table.grad))),
    "add": lambda table: table.grad.add_(table.detach(), alpha=0.01).clone(),
    "index": lambda table: table.grad.__setitem__(slice(5), 1.0),
    "mask": lambda table: table.grad.mul_(torch.arange(ROWS)[:, None] % 2).clone(),
    "set-data": lambda table: setattr(table.grad, "data", table.grad.data.clamp(0, 1)),
    "inference": lambda table: torch.inference_mode()(lambda: table.grad.detach().sum(0))(),
    "replace": lambda table: setattr(table, "grad", table.grad * 2),
}


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("edit", [*EDITS_OF_ROWS, *EDITS_OF_ALL])
def test_an_accumulated_gradient_can_be_read_and_edited(edit, set_to_none):
    def program(run):
        seen = []
        for step in range(6):
            run.optimizer.zero_grad(set_to_none)
            for _ in range(2):
                run.loss().backward()
            if step == 3 or edit in EDITS_OF_ROWS:
                seen.append((EDITS_OF_ROWS | EDITS_OF_ALL)[edit](run.layer.weight))
            run.optimizer.step()
        return seen, run.layer.weight.grad.clone()

    assert both(program) == (set_to_none or edit not in ("replace", "set-data"))


@pytest.mark.parametrize("rule", ["AdamW", "nesterov"])
def test_steps_without_a_batch_and_batches_without_a_step(rule):
    def program(run):
        run.steps(3).optimizer.step()  # the same gradient again
        run.optimizer.zero_grad(set_to_none=False)
        run.optimizer.step()  # all rows coast
        run.optimizer.zero_grad()
        run.optimizer.step()  # none moves
        run.loss().backward()
        return run.steps(3).loss()

    assert both(program, rule)


def test_a_closure_and_the_users_own_hooks():
    def program(run):
        table, seen = run.layer.weight, []

        def closure():
            run.optimizer.zero_grad()
            (loss := run.loss()).backward()
            return loss

        def halve(optimizer, *_):
            optimizer.param_groups[0]["lr"] /= 2

        run.optimizer.register_step_pre_hook(halve)
        run.optimizer.register_step_post_hook(lambda *_: seen.append(table.grad.norm()))
        return run.optimizer.step(closure), run.optimizer.step(closure=closure), seen

    assert both(program)


@pytest.mark.parametrize("rule", ["AdamW", "AdamW-fused", "SGD-sparse"])
def test_a_grad_scaler_unscales_and_skips(rule):
    def program(run):
        scaler = torch.amp.GradScaler(DEVICE, growth_interval=2)
        for step in range(8):
            run.optimizer.zero_grad()
            scaler.scale(run.loss() * (math.inf if step in (2, 5) else 1)).backward()
            if step % 2:
                scaler.unscale_(run.optimizer)
            scaler.step(run.optimizer)
            scaler.update()
        return scaler.get_scale()

    assert both(program, rule)


def test_a_gradient_that_is_not_finite_spoils_what_torchs_would():
    weights = []
    for run in Run().steps(), Run(converted=False).steps():
        run.scale = math.nan
        weights.append(run.steps(1).layer.weight)
    assert_close(*weights, equal_nan=True)


def test_the_tables_own_gradient_from_autograd_and_from_hooks():
    def program(run):
        table, seen = run.steps().layer.weight, []
        seen += torch.autograd.grad(run.loss(), table)
        seen += torch.autograd.grad(run.loss(), table, create_graph=True)
        with table.register_hook(lambda grad: seen.append(grad.sum(0)) or grad * 2):
            run.steps(2)
        return seen, run.steps().loss()

    assert both(program)


def test_a_penalty_leaves_the_table_to_torch_for_as_long_as_it_lasts():
    def program(run):
        for _ in range(2):
            run.steps(4).optimizer.zero_grad()
            (run.loss() + run.layer.weight.square().mean()).backward()
            run.optimizer.step()
            assert not run.is_taken()
        return run.steps().loss()

    assert both(program)


def test_settings_may_change_the_rule_on_the_way():
    def program(run):
        for change in {"weight_decay": 0.1}, {"momentum": 0.8}, {"momentum": 0}, {"lr": 11.0}:
            run.steps(3).optimizer.param_groups[0].update(change)
        run.steps(1).optimizer.param_groups[0].update(lr=0.1, weight_decay=0)
        return run.steps(3).loss()

    assert both(program, "SGD")


@pytest.mark.parametrize(
    ("rule", "options", "reason"),
    [
        (("RMSprop", {}, False), {}, "no rule for RMSprop"),
        (("Adam", {"weight_decay": 0.1}, False), {}, "weight decay has no closed form"),
        (("Adagrad", {"weight_decay": 0.1}, False), {}, "weight decay has no closed form"),
        (("AdamW", {"amsgrad": True}, False), {}, "amsgrad"),
        (("AdamW", {"eps": 1e-30}, False), {}, "eps is 1e-30"),
        (("AdamW", {"lr": 1, "weight_decay": 1}, False), {}, "lr \\* weight_decay is 1"),
        ("AdamW", {"dtype": torch.float64}, "torch.float64"),
    ],
)
def test_what_has_no_exact_form_is_left_to_torch(rule, options, reason):
    assert not both(lambda run: run.steps(2).loss(), rule, **options)
    assert re.search(f"left to torch's .*{reason}", ht.explain(Run(rule, **options).layer))


def test_a_table_in_shared_memory_is_never_stale():
    run = Run().steps()
    run.layer.share_memory()
    assert not run.steps().is_stale()
    assert "shared memory" in ht.explain(run.layer)


def test_a_hook_sees_the_gradient_of_a_sparse_table_with_momentum():
    def program(run):
        run.steps(3).layer.weight.register_hook(lambda grad: grad * 0.1)
        loss = run.steps(5).loss()
        run.optimizer.state.clear()  # torch's buffer is sparse
        return loss

    assert not both(program, ("SGD", {"lr": 0.1, "momentum": 0.9}, True))


def test_a_checkpoint_is_recomputed_by_the_same_road():
    run = Run(("SGD", {"lr": 0.1, "momentum": 0.9}, True)).steps()
    run.optimizer.zero_grad()
    rows = torch.utils.checkpoint.checkpoint(
        lambda: run.layer(ALL[:2]).square(), use_reentrant=False
    )
    expected = 2 * run.layer.weight[:2]
    rows.sum().backward()
    assert_close(run.layer.weight.grad.to_dense()[:2], expected)


def test_a_table_that_is_listed_twice_is_stepped_twice():
    def program(run):
        run.steps(3).optimizer.param_groups[0]["params"] *= 2
        return run.steps(3).loss()

    assert not both(program)


def test_a_table_that_is_tied_by_its_memory_is_left_to_torch():
    model = nn.Sequential(nn.Embedding(ROWS, WIDTH), nn.Linear(WIDTH, ROWS))
    model[1].weight.data = model[0].weight.data
    optimizer = torch.optim.AdamW(model.parameters())
    assert "shares its memory" in ht.explain(ht.convert(model, optimizer))


def test_a_buffer_of_the_users_stays_the_gradient():
    def program(run):
        flat = torch.zeros(ROWS * WIDTH)
        run.steps(2).layer.weight.grad.data = flat.view(ROWS, WIDTH)
        for _ in range(3):
            run.optimizer.zero_grad(set_to_none=False)
            run.loss().backward()
            flat.clamp_(min=0)
            run.optimizer.step()
        return flat

    assert not both(program)


def test_a_wrapped_optimiser_is_found():
    class Wrapper(torch.optim.Optimizer):
        def __init__(self, optimizer):
            self.optimizer = optimizer

    run = Run(converted=False)
    ht.convert(run.layer, Wrapper(run.optimizer))
    assert run.steps(2).is_stale()


def test_a_reader_on_another_thread_does_not_change_the_training():
    def program(run):
        done = threading.Event()

        def read():
            while not done.wait(0.0005):
                run.layer.state_dict()

        (reader := threading.Thread(target=read)).start()
        try:
            return run.steps(100).loss()
        finally:
            done.set()
            reader.join()

    assert both(program)


def test_a_wrong_optimiser_changes_nothing():
    layer = nn.Embedding(3, 2)
    with pytest.raises(TypeError, match="optimizer is a list, but must be a torch Optimizer"):
        ht.convert(layer, [])
    assert type(layer) is nn.Embedding


# Stale rows


def saved(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def moments(optimizer):
    return [dict(state) for state in optimizer.state.values()]


def averaged(layer):
    average = torch.optim.swa_utils.AveragedModel(layer)
    average.update_parameters(layer)
    return average.module.weight


ALL = torch.arange(ROWS)
READS = {
    "layer": lambda run: run.layer.eval()(ALL),
    "inference": lambda run: torch.inference_mode()(lambda: run.layer(ALL[:9]))(),
    "function": lambda run: ht.embedding_bag(run.layer.weight, ALL[:, None]),
    "index_select": lambda run: ht.index_select(run.layer.weight, ALL),
    "matmul": lambda run: torch.ones(WIDTH) @ run.layer.weight.T,
    "index": lambda run: run.layer.weight[ALL],
    "keyword": lambda run: torch.add(torch.ones(1), other=run.layer.weight),
    "data": lambda run: run.layer.weight.data,
    "numpy": lambda run: np.array(run.layer.weight.detach().numpy()),
    "list": lambda run: torch.cat([torch.ones(1, WIDTH), run.layer.weight]),
    "assign": lambda run: (x := torch.ones(ROWS, WIDTH), x.__setitem__(..., run.layer.weight), x),
    "lerp": lambda run: torch._foreach_lerp([torch.ones(ROWS, WIDTH)], [run.layer.weight], 0.5),
    "as_tensor": lambda run: torch.as_tensor(run.layer.weight),
    "parameter": lambda run: nn.Embedding.from_pretrained(run.layer.weight).weight,
    "repr": lambda run: float(repr(run.layer.weight).split("[")[-1].split(",")[0]) // 0.01,
    "state_dict": lambda run: run.layer.state_dict(),
    "deepcopy": lambda run: copy.deepcopy(run.layer).weight,
    "pickle": lambda run: saved(run.layer).weight,
    "average": lambda run: averaged(run.layer),
    "export": lambda run: torch.export.export(run.layer, (ALL,)).module()(ALL),
    "trace": lambda run: torch.jit.trace(run.layer, ALL)(ALL),
    "script": lambda run: torch.jit.script(run.layer)(ALL),
    "compile": lambda run: torch.compile(run.layer, backend="aot_eager")(ALL),
    "compile-whole": lambda run: torch.no_grad()(
        torch.compile(run.layer, backend="aot_eager", fullgraph=True)
    )(ALL),
    "compile-whole-training": lambda run: torch.compile(
        run.layer, backend="aot_eager", fullgraph=True
    )(ALL),
    "compile-a-read": lambda run: torch.compile(
        lambda: run.layer.weight * 2, backend="aot_eager"
    )(),
    "strict-export": lambda run: torch.export.export(run.layer, (ALL,), strict=True).module()(ALL),
    "as_subclass": lambda run: run.layer.weight.as_subclass(torch.Tensor),
    "func": lambda run: torch.func.grad(
        lambda own: torch.func.functional_call(run.layer, own, ALL).square().sum()
    )(dict(run.layer.named_parameters())),
    "moments": lambda run: run.optimizer.state[run.layer.weight]["exp_avg"],
    "copied-optimiser": lambda run: moments(copy.deepcopy(run.optimizer)),
    "saved-optimiser": lambda run: moments(saved(run.optimizer)),
    "write": lambda run: nn.init.constant_(run.layer.weight, 0.5),
    "write-data": lambda run: setattr(run.layer.weight, "data", torch.ones(ROWS, WIDTH)),
    "write-moments": lambda run: run.optimizer.state[run.layer.weight]["exp_avg"].zero_(),
    "drop-state": lambda run: run.optimizer.state.clear(),
    "double-and-back": lambda run: run.layer.double().float().weight,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("read", READS)
def test_no_stale_row_is_seen_and_training_goes_on(read):
    if torch.__version__ < "2.5" and ("export" in read or "whole" in read):
        pytest.skip("this torch cannot trace a subclass of Parameter")

    def program(run):
        seen = []
        for _ in range(2):
            assert run.steps().is_stale() == isinstance(run.layer, ht.Embedding)
            value = READS[read](run)
            clone = lambda x: x.detach().clone()  # noqa: E731
            seen.append(torch.utils._pytree.tree_map_only(torch.Tensor, clone, value))
        return seen, run.steps().loss()

    torch.compiler.reset()
    assert both(program)


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize("fullgraph", [False, True])
@pytest.mark.slow
def test_a_compiled_layer_trains_and_evaluates(kind, fullgraph):
    def program(run):
        torch.compiler.reset()
        eager = run.steps(3).layer.forward
        run.layer.forward = torch.compile(
            lambda ids: eager(ids), backend="aot_eager", fullgraph=fullgraph
        )
        with torch.no_grad():
            before = run.layer(ALL[:, None].to(DEVICE))
        return before, run.steps().loss()

    assert both(program, kind=kind) != fullgraph


def test_rows_catch_up_after_the_optimiser_has_gone():
    layer = Run().steps().layer
    gc.collect()
    assert_close(layer.weight, Run(converted=False).steps().layer.weight)


def test_revert_gives_plain_torch():
    def program(run):
        run.steps().loss().backward()
        table = ht.revert(run.layer).weight
        kinds = {type(x) for x in (table.grad, *run.optimizer.state[table].values())}
        assert (type(run.layer), type(table), kinds) == (nn.Embedding, nn.Parameter, {torch.Tensor})
        assert not vars(table)
        run.optimizer.step()
        return run.steps().loss()

    assert not both(program)


@pytest.mark.parametrize("to_hotrow", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_a_job_moves_between_torch_and_hotrow(rule, to_hotrow):
    first, second = Run(rule, not to_hotrow).steps(), Run(rule, to_hotrow).steps(2)
    torch.save([first.layer.state_dict(), first.optimizer.state_dict()], file := io.BytesIO())
    assert b"hotrow" not in file.getvalue()
    weights, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    second.layer.load_state_dict(weights)
    second.optimizer.load_state_dict(state)
    second.random.set_state(first.random.get_state())
    assert second.steps().is_taken() == to_hotrow
    assert_close(second.state(), first.steps().state(), atol=2e-5, rtol=2e-5)
