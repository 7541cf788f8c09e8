"""`convert(model, optimizer)` on a GPU, beside torch's optimiser alone on the same one."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.torch as ht
from support import gpu

cpu = gpu.copy_of_tests("torch/test_torch_takeover.py")
cpu.DEVICE, pytestmark = gpu.DEVICE, cpu.pytestmark
AS_ON_THE_CPU = [
    "a_thousand_scheduled_steps_are_as_exact_as_torchs",
    "gradients_near_eps_too",
    "the_weights_and_the_state_are_torchs",
    "the_layers_options_hold",
    "bags_of_one_id_and_bags_that_only_seem_so",
    "a_collection_with_groups_of_its_own",
    "steps_without_a_batch_and_batches_without_a_step",
    "a_closure_and_the_users_own_hooks",
    "a_grad_scaler_unscales_and_skips",
    "a_gradient_that_is_not_finite_spoils_what_torchs_would",
    "the_tables_own_gradient_from_autograd_and_from_hooks",
    "a_penalty_leaves_the_table_to_torch_for_as_long_as_it_lasts",
    "settings_may_change_the_rule_on_the_way",
    "a_reader_on_another_thread_does_not_change_the_training",
    "a_compiled_layer_trains_and_evaluates",
    "rows_catch_up_after_the_optimiser_has_gone",
    "revert_gives_plain_torch",
    "a_job_moves_between_torch_and_hotrow",
]
globals().update({f"test_{name}": getattr(cpu, f"test_{name}") for name in AS_ON_THE_CPU})


@pytest.fixture(autouse=True)
def _small_tables_are_taken(monkeypatch):
    monkeypatch.setattr("hotrow.torch._torch_step.TAKES_GPU_TABLES", True)
    monkeypatch.setattr("hotrow.torch._torch_step.SMALLEST_ON_A_GPU", 1 << 14)


@pytest.mark.parametrize("edit", cpu.EDITS_OF_ROWS)
def test_a_gradient_can_be_clipped(edit):
    cpu.test_an_accumulated_gradient_can_be_read_and_edited(edit, set_to_none=True)


@pytest.mark.parametrize("read", ["data", "state_dict", "deepcopy", "pickle", "moments", "average"])
def test_no_stale_row_is_seen(read):
    cpu.test_no_stale_row_is_seen_and_training_goes_on(read)


@pytest.mark.parametrize("width", [4, 64, 300])
def test_tables_on_two_devices_share_an_optimiser(width):
    def trained(converted):
        torch.manual_seed(0)
        layers = nn.ModuleList(nn.Embedding(9000, width).to(each) for each in (gpu.DEVICE, "cpu"))
        optimizer = torch.optim.AdamW(layers.parameters(), 0.01)
        if converted:
            ht.convert(layers, optimizer)
        for ids in torch.randint(9000, (20, 3000), dtype=torch.int32):
            optimizer.zero_grad()
            (layers[0](ids.to(gpu.DEVICE)).cpu() - layers[1](ids)).square().mean().backward()
            optimizer.step()
        assert ht.explain(layers).count("taken over") == 2 * converted
        return layers.state_dict(), optimizer.state_dict()["state"]

    assert_close(trained(True), trained(False), atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("reader", ["layer", "compiled", "torch"])
def test_a_captured_read_sees_current_rows_from_then_on(reader):
    def program(run):
        ids, graph = torch.arange(cpu.ROWS, device=gpu.DEVICE), torch.cuda.CUDAGraph()
        table, seen = run.steps().layer.weight, []
        reads = {
            "layer": lambda: run.layer(ids),
            "compiled": torch.compile(lambda: run.layer(ids), backend="aot_eager", fullgraph=True),
            "torch": lambda: table[ids],
        }
        torch.compiler.reset()
        torch.no_grad()(reads["compiled"])()
        run.steps()
        with torch.no_grad(), torch.cuda.graph(graph):
            rows = reads[reader]()
        for _ in range(2):
            graph.replay()
            seen.append(copy.deepcopy(rows))
            run.steps()
        return seen

    assert not cpu.both(program)


@pytest.mark.parametrize("rule", ["SGD", "momentum"])
def test_a_whole_step_can_be_captured(rule):
    def program(run):
        ids, graph = torch.arange(0, 900, 9, device=gpu.DEVICE), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda.synchronize()
            run.steps().optimizer.zero_grad()
        with torch.cuda.graph(graph, stream=stream):
            run.layer(ids).square().sum().backward()
            run.optimizer.step()
        for _ in range(3):
            graph.replay()
            ids += 1
        return ids

    assert not cpu.both(program, rule)
