"""Runs a chain of convolutions on one band of an image at a time, so that the values between them stay in the cache.

    h = conv(x, expand)                ->      for each band of y's rows:
    d = conv(pad(h), depthwise)                    h = conv(x[the band, with its halo], expand)
    y = conv(d, project)                           d = conv(pad(h), depthwise)
                                                   y[the band] = conv(d, project)

`batch_tiling` cannot cut below one image, and the activations of a large image do not fit even in the L3 cache. Windows
overlap, so each band needs a halo of rows that its neighbour computes too. A chain gets the length that saves most: the
time spent on memory, less that of the halos. A batch is first cut into images, which needs no halo.

The bands run in turn, and threads share each kernel as usual. So the pass only slices operands and concatenates
results, neither of which copies anything.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kerasish._engine.codegen import machine
from kerasish._engine.compiler.memory import ceil_div
from kerasish._engine.compiler.ops import batch_tile_loop, conv_with_epilogue, fused, has_kernel, row_sums_of
from kerasish._engine.compiler.passes.options import DEFAULTS, Options
from kerasish._engine.compiler.rewrite import map_bodies, rewriting
from kerasish._engine.ir.graph import Graph, Node
from kerasish._engine.ir.tensor import Tensor
from kerasish._engine.primitives.conv import conv, max_pool
from kerasish._engine.primitives.shape import concatenate, pad, slice_axis

_TILE_ELEMENTS = machine.L3_CACHE // 8  # The most elements that a value should have. Larger ones are tiled.
_IMAGES_AT_ONCE = 4  # In a loop over batch tiles, each thread has an image of its own. About so many share the cache.
_MAX_TILES = 64  # Each tile has nodes of its own, which take time to plan.
_MAX_CHAIN = 12

Chain = Mapping[Tensor, Node]
"""The values that exist only one tile at a time, and the node that computes each. Each has one reader."""


class _Tile(NamedTuple):
    """A part of a batch of images, along its first two axes."""

    images: range
    rows: range


def tile_images(graph: Graph, options: Options = DEFAULTS) -> Graph:
    return _tile_graph(graph, limit=_TILE_ELEMENTS)


def _tile_graph(graph: Graph, limit: int) -> Graph:
    """Tile the values of more than `limit` elements. Each chain is found from its last node, and takes its place."""
    producers, uses = graph.producers(), graph.use_counts()
    absorbed: set[Node] = set()
    nodes_backwards: list[Node] = []
    for node in reversed(graph.nodes):
        if node in absorbed:
            continue
        chain = _best_chain(node, producers, uses, limit)
        if chain:
            absorbed.update(chain.values())
            nodes_backwards += reversed(_tiled(node, chain, _tiles(node, chain, limit), uses))
        else:
            inner_limit = limit // _IMAGES_AT_ONCE if node.primitive is batch_tile_loop else limit
            nodes_backwards.append(map_bodies(node, partial(_tile_graph, limit=inner_limit)))
    return Graph(graph.inputs, nodes_backwards[::-1], graph.outputs)


# What a node needs for one tile of its results.


def _can_be_tiled(node: Node) -> bool:
    if node.primitive not in (conv, conv_with_epilogue, max_pool, pad, fused) or not has_kernel(node):
        return False
    first = node.outputs[0]
    # A group's sums run along the last axis but one, which in a sequence holds the rows.
    mixes_rows = node.primitive is fused and first.ndim == 3 and any(row_sums_of(node.params["group"]))
    adds_images = node.primitive is pad and node.inputs[0].shape[:1] != first.shape[:1]
    return first.ndim >= 3 and first.size > 0 and not mixes_rows and not adds_images


def _image_operands(node: Node) -> list[Tensor]:
    """The operands that are cut with the results: not the filters, and none that is broadcast."""
    if node.primitive is not fused:
        return [node.inputs[0]]
    y = node.outputs[0]
    return [x for x in node.inputs if x.ndim == y.ndim and x.shape[:2] == y.shape[:2]]


def _rows_read(node: Node, rows: range) -> range:
    """The rows of its image operands from which a node computes some rows of its results."""
    if node.primitive is fused:
        return rows
    if node.primitive is pad:
        before, _ = node.params["widths"][1]
        return range(max(rows.start - before, 0), min(rows.stop - before, node.inputs[0].shape[1]))
    if node.primitive is max_pool:
        extent = node.params["window"][0]
    else:
        extent = (node.inputs[1].shape[0] - 1) * node.params["dilations"][0] + 1
    stride = node.params["strides"][0]
    return range(rows.start * stride, (rows.stop - 1) * stride + extent)


# Choosing a chain and its tiles.


def _best_chain(last: Node, producers: Mapping[Tensor, Node], uses: Counter[Tensor], limit: int) -> Chain:
    """The chain that ends in `last` and saves most time. It is empty if none saves any."""
    best_chain: Chain = {}
    best_saving = 0.0
    for chain in _possible_chains(last, producers, uses, limit):
        memory_time = _memory_time(last, chain)
        if memory_time == 0:
            continue
        saving = memory_time - _halo_time(last, chain, limit)
        if saving > best_saving:
            best_chain, best_saving = chain, saving
    return best_chain


def _possible_chains(
    last: Node, producers: Mapping[Tensor, Node], uses: Counter[Tensor], limit: int
) -> Iterator[Chain]:
    """Ever longer chains that end in `last`, found by following operands to the nodes that compute them."""

    def operands_that_can_join(reader: Node) -> list[Tensor]:
        joining = []
        for x in _image_operands(reader):
            is_worth_tiling = x.size > limit or reader.primitive is fused  # A fusion group adds no halo.
            if is_worth_tiling and x in producers and _can_be_tiled(producers[x]):
                reader_count = sum(uses[y] for y in producers[x].outputs)
                if reader_count == 1:
                    joining.append(x)
        return joining

    chain: dict[Tensor, Node] = {}
    pending = operands_that_can_join(last) if _can_be_tiled(last) else []
    while pending and len(chain) < _MAX_CHAIN:
        x = pending.pop()
        producer = chain[x] = producers[x]
        operands = operands_that_can_join(producer)
        pending += operands
        # A padding or a fusion group is nearly free right after the node before it, so a chain never separates them.
        if producer.primitive not in (pad, fused) or not operands:
            yield dict(chain)


def _memory_time(last: Node, chain: Chain) -> float:
    """The nanoseconds that the chain's values spend on their way to main memory and back, if it is not tiled.

    A padded value shares the memory of its operand, and a fusion group reads its operands while they are still cached.
    """
    read_by_groups = {x for node in [last, *chain.values()] if node.primitive is fused for x in node.inputs}
    stored = [x for x, producer in chain.items() if producer.primitive is not pad and x not in read_by_groups]
    return sum(x.size for x in stored) * machine.MEMORY_ROUND_TRIP


def _tiles(last: Node, chain: Chain, limit: int) -> list[list[_Tile]]:
    """For each group of images, the tiles that cover it in the results of `last`."""
    batch, height = last.outputs[0].shape[:2]
    count = min(_MAX_TILES, ceil_div(max(x.size for x in chain), limit))
    groups = min(batch, count)
    bands = min(height, count // groups)
    return [[_Tile(images, rows) for rows in _parts(height, bands)] for images in _parts(batch, groups)]


def _parts(length: int, count: int) -> list[range]:
    return [range(part * length // count, (part + 1) * length // count) for part in range(count)]


def _halo_time(last: Node, chain: Chain, limit: int) -> float:
    """The nanoseconds that tiling adds by computing rows twice."""
    bands = _tiles(last, chain, limit)[0]
    all_rows = range(last.outputs[0].shape[1])
    return sum(_time(last, band.rows, chain) for band in bands) - _time(last, all_rows, chain)


def _time(node: Node, rows: range, chain: Chain) -> float:
    """The nanoseconds for some rows of a node's results in all images, with what they need of the chain."""
    rows_read = _rows_read(node, rows)
    if not rows_read:
        return math.inf  # The rows are all padding, and the chain cannot compute an empty image.
    y = node.outputs[0]
    multiplications = 0 if node.primitive.cost is None else math.prod(node.primitive.cost(node))
    whole_time = multiplications * machine.MULTIPLY_ADD + y.size * machine.FUSED_OPERAND
    earlier = [_time(chain[x], rows_read, chain) for x in node.inputs if x in chain]
    return whole_time * len(rows) / y.shape[1] + sum(earlier)


# Emitting the tiles.


def _tiled(last: Node, chain: Chain, tiles: list[list[_Tile]], uses: Counter[Tensor]) -> list[Node]:
    """The nodes that compute the results of `last` tile by tile. They define the same tensors as it did."""
    with rewriting() as nodes:
        results = [[_emit(last, tile, chain, nodes) for tile in bands] for bands in tiles]
        for position, y in enumerate(last.outputs):
            if uses[y]:
                groups = [concatenate(*[band[position] for band in bands], axis=1) for bands in results]
                nodes.append(Node(concatenate, groups, [y], {"axis": 0}))
    return nodes


def _emit(node: Node, tile: _Tile, chain: Chain, nodes: list[Node]) -> Sequence[Tensor]:
    """Append the nodes that compute one tile of a node's results, and return those."""
    tile_read = tile._replace(rows=_rows_read(node, tile.rows))
    operands = list(node.inputs)
    for position, x in enumerate(node.inputs):
        if x in chain:
            parts = dict(zip(chain[x].outputs, _emit(chain[x], tile_read, chain, nodes), strict=True))
            operands[position] = parts[x]
        elif position == 0 or node.primitive is fused:
            operands[position] = _cut(x, tile_read, ndim=node.outputs[0].ndim)

    params = node.params
    if node.primitive is pad:
        images, (before, _), *others = params["widths"]
        above = tile_read.rows.start + before - tile.rows.start
        below = len(tile.rows) - len(tile_read.rows) - above
        params = {**params, "widths": (images, (above, below), *others)}
    outputs = [Tensor(*spec) for spec in node.primitive.specs(operands, params)]
    for part, whole in zip(outputs, node.outputs, strict=True):
        part.scope = whole.scope
    nodes.append(Node(node.primitive, operands, outputs, params))
    return outputs


def _cut(x: Tensor, tile: _Tile, ndim: int) -> Tensor:
    """A tile of a value that broadcasts to `ndim` axes. An axis that it lacks, or has with size 1, stays as it is."""
    for axis, part in enumerate(tile, start=x.ndim - ndim):
        if axis >= 0 and x.shape[axis] > len(part):
            x = slice_axis(x, axis, part.start, len(part))
    return x
