"""Real processes in a gloo group on loopback. They are forked from one that has imported torch."""

import datetime
import multiprocessing.connection
import os
import time
import traceback

import torch
import torch.distributed as dist

import hotrow

PATIENCE = 120  # seconds, after which a test fails rather than hangs


def _serve(rank, size, store, pipe, timeout):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if hasattr(os, "SCHED_BATCH"):
        # With fewer CPUs than ranks, gloo's thread else preempts a sender and spins on its lock.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    torch.set_num_threads(1)
    hotrow.set_num_threads(1)
    timeout = datetime.timedelta(seconds=timeout)
    dist.init_process_group("gloo", f"file://{store}", timeout, size, rank)
    # A smaller group is of the last ranks, so that its numbers differ from the world's.
    groups = {n: dist.new_group(list(range(size - n, size)), timeout) for n in range(1, size)}
    groups[size] = dist.group.WORLD
    while task := pipe.recv():
        function, ranks, arguments = task
        torch.manual_seed(0)
        try:
            pipe.send((True, function(groups[ranks], *arguments)))
        except BaseException:
            pipe.send((False, f"on rank {rank}: {traceback.format_exc()}"))


class Ranks:
    def __init__(self, size, store, timeout=PATIENCE):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["hotrow.distributed", "pytest", "torch._dynamo"])
        self.pipes, self.processes = [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            arguments = (rank, size, store, theirs, timeout)
            self.processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            self.processes[-1].start()
            self.pipes.append(ours)
            theirs.close()

    def start(self, ranks, function, *arguments):
        for pipe in self.pipes[-ranks:]:
            pipe.send((function, ranks, arguments))

    def result(self, rank, seconds=PATIENCE):
        assert self.pipes[rank].poll(seconds), f"rank {rank} hangs"
        passed, value = self.pipes[rank].recv()
        assert passed, value
        return value

    def run(self, ranks, function, *arguments):
        """Each rank's `function(group, *arguments)`. The first to fail ends the wait."""
        self.start(ranks, function, *arguments)
        members = list(range(len(self.pipes)))[-ranks:]
        results, deadline = {}, time.monotonic() + PATIENCE
        while waiting := [self.pipes[rank] for rank in members if rank not in results]:
            ready = multiprocessing.connection.wait(waiting, deadline - time.monotonic())
            assert ready, "the ranks hang"
            for rank in map(self.pipes.index, ready):
                results[rank] = self.result(rank)
        return [results[rank] for rank in members]

    def close(self):
        for process in self.processes:
            process.kill()
            process.join()
