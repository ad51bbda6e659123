"""The least of many small maximum flows, by augmenting paths."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Flags, Ints
from gfdb.kernels.jit import kernel


class Arcs(NamedTuple):
    """Those that leave node `i` are `starts[i]:starts[i + 1]`. Each has a mate that leads back."""

    starts: Ints
    heads: Ints
    mates: Ints
    capacities: Ints


@kernel
def least_flow(arcs: Arcs, jobs: Ints, bound: int, is_inside: Flags) -> int:
    """A job is a row of source, first sink and last sink: the sinks are a run of nodes.

    Gives the least flow if it is below `bound`, and marks the source's side of its cut. A search
    stops at the nearest sink and touches only what it passes, so many sinks make a job cheap.
    """
    count, room = len(is_inside), np.empty(len(arcs.heads), np.int64)
    queue, came_by = np.empty(count, np.int64), np.empty(count, np.int64)
    last_job, last_search, search = np.zeros(count, np.int64), np.zeros(count, np.int64), 0
    for job in range(len(jobs)):
        source, flow = jobs[job, 0], 0
        while flow < bound:
            search += 1
            queue[0], last_search[source], done, size, sink = source, search, 0, 1, -1
            while done < size and sink < 0:
                node, done = queue[done], done + 1
                if last_job[node] <= job:
                    last_job[node] = job + 1
                    for arc in range(arcs.starts[node], arcs.starts[node + 1]):
                        room[arc] = arcs.capacities[arc]
                for arc in range(arcs.starts[node], arcs.starts[node + 1]):
                    head = arcs.heads[arc]
                    if room[arc] and last_search[head] != search:
                        queue[size], came_by[head], last_search[head] = head, arc, search
                        size += 1
                        if jobs[job, 1] <= head <= jobs[job, 2]:
                            sink = head
                            break
            if sink < 0:
                bound = flow
                for node in range(count):
                    is_inside[node] = last_search[node] == search
                break
            while sink != source:
                arc = came_by[sink]
                room[arc] -= 1
                room[arcs.mates[arc]] += 1
                sink = arcs.heads[arcs.mates[arc]]
            flow += 1
    return bound
