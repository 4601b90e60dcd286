"""One setting of the Hopper kernel's tunables, and the sizes that follow from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper.view import LINE_BYTES, TMA_ALIGNMENT, Operand, View
from pipeline.operations.gemm.problem import SCALE_BLOCK

SCHEDULES = ("persistent", "stream_k", "split_cluster", "split_workspace")
EPILOGUES = ("boxed", "direct")
BAND_ROWS = 64  # the M of one wgmma
WARPGROUP = 128
MAX_TILE = 256
MAX_STAGES = 32
MAX_CLUSTER = 8
GPCS = 8.25  # of 16 SMs
SPARE_REGISTERS = 28  # for addresses and counters
# By the number of consumers: a thread's registers as launched, and once the loaders have handed theirs over.
REGISTERS = {1: (255, 255), 2: (168, 240), 3: (128, 160)}
_BUSY_LOADER_REGISTERS = 8  # more, which two consumers leave to loaders that look up groups or copy scales

_LONG_SPARSE_STEPS = 64
_LONGEST_TURN = 3
_HAND_OVER_BYTES = 72_000  # that could be loaded in its fixed time
_BARRIER_BYTES = 512
_LAST_WAVE_BYTES = 16  # ahead of the table of groups
_GROUP_BYTES = 8  # in that table
_SWIZZLE_BYTES = 1024  # what a stage is aligned to
_SHORT_STEP_COLUMNS = 80
_BOX_COST_IN_COLUMNS = 8
_METADATA_LINE_BYTES = 16
# By cluster size. A cluster lies within one GPC, whose SMs come in pairs, so larger ones leave some idle.
USABLE_SMS = {1: 1, 2: 1, 3: 0.89, 4: 0.91, 8: 0.91}
_USABLE_SMS_OTHERWISE = 0.78


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return -(-a // b) * b


class Tails(NamedTuple):
    """What the stream_k schedule takes off the tiles of the last wave. With groups, the most tiles and tails."""

    tiles: int = 0
    per_tile: int = 0
    steps: int = 0
    per_helper: int = 0


@dataclass
class Variant:
    view: View
    facts: DeviceFacts
    tile_m: int
    tile_n: int
    tile_k: int
    cluster_m: int
    cluster_n: int
    schedule: str
    split_k: int
    epilogue: str = "direct"
    stages: int = 0
    group: int = 1
    anchor: "Variant | None" = None  # with any_m: the variant, planned for another m, whose build this shares

    def __post_init__(self) -> None:
        view, d = self.view, self.view.d
        self.padded_m = round_up(self.tile_m, BAND_ROWS)
        self.bands = 2 if self.tile_m > 3 * BAND_ROWS else 1  # of each consumer
        self.consumers = min(self.padded_m // BAND_ROWS // self.bands, max(REGISTERS))
        self.band_registers = self.tile_n * view.accumulator.bits // 64
        self.has_busy_loaders = view.is_block_scaled or view.groups > 0
        spared = _BUSY_LOADER_REGISTERS * (self.has_busy_loaders and self.consumers == 2)
        self.consumer_registers = REGISTERS[self.consumers][1] - spared
        self.promotes_ahead, self.wgmma_n = self._promotion() if view.promotes else (False, self.tile_n)
        self.wgmma_registers = self.band_registers * self.wgmma_n // self.tile_n
        self.sum_registers = self.band_registers * self.bands + self.wgmma_registers * (
            view.promotes + self.promotes_ahead
        )
        a_registers = self.bands * self.tile_k // 2 if view.a.goes_by_registers else 0
        self.busy_registers = self.sum_registers + a_registers + self._vector_registers()  # throughout the loop
        table_bytes = _LAST_WAVE_BYTES + _GROUP_BYTES * (view.groups + 1)
        self.header_bytes = round_up(_BARRIER_BYTES + table_bytes, _SWIZZLE_BYTES)
        self.partial_bytes = self.padded_m * self.tile_n * view.accumulator.bits // 8

        self.sharers = self.cluster_m * self.cluster_n
        self.cluster_size = size = self.sharers * (self.split_k if self.schedule == "split_cluster" else 1)
        self.patch_rows = self._patches(view.a, view.rows, self.tile_m * self.cluster_m)
        self.patch_columns = self._patches(view.b, view.columns, self.tile_n * self.cluster_n)
        self.tiles = self.patch_rows * self.patch_columns * self.sharers * d.batch  # with those that fill up a cluster
        self.steps = ceil_div(view.k, self.tile_k * self.split_k)  # of the longest slice
        self.even_steps = self.tiles * view.k / self.tile_k / self.facts.sm_count  # if the SMs shared them evenly
        usable_sms = int(self.facts.sm_count * USABLE_SMS.get(size, _USABLE_SMS_OTHERWISE))
        self.slots = max(usable_sms // size, 1) * size  # blocks that run at once
        self.waves = ceil_div(self.tiles * self.split_k, self.slots)
        self.has_one_tile_each = self.split_k > 1 or (self.waves == 1 and not view.groups)
        if self.anchor and not self.anchor.has_one_tile_each:
            self.has_one_tile_each = False

        self.a_bytes = self._tile_bytes(view.a, self.tile_m) // (2 if view.e else 1)
        self.b_bytes = self._tile_bytes(view.b, self.tile_n)
        # Logical metadata loads in lines of 16 bytes, which slow every step. A long loop repays a launch to reorder it.
        is_long = self.waves * self.steps >= _LONG_SPARSE_STEPS and self.tile_n > BAND_ROWS
        self.orders_metadata = view.e is not None and (is_long or not view.e.suits_tma)
        metadata_line = self.tile_k // 8 if self.orders_metadata else _METADATA_LINE_BYTES
        metadata_bytes = round_up(self.tile_m * metadata_line, 1024) if view.e else 0
        scale_bytes = 4 * (self.padded_m + self.tile_n // self.scale_run) if view.is_block_scaled else 0
        self.stage_bytes = self.a_bytes + self.b_bytes + metadata_bytes + round_up(scale_bytes, _SWIZZLE_BYTES)

    @cached_property
    def blocks(self) -> int:
        if self.schedule == "stream_k":
            return self.slots if self.waves > 1 else min(self.slots, self.tiles * (1 + self.tails.per_tile))
        if self.has_one_tile_each:
            return self.tiles * self.split_k
        if self.view.groups:
            return min(self.tiles, self.slots)
        # No more than the waves need, and an even number, so that neighbours stay on neighbouring tiles.
        return min(round_up(ceil_div(self.tiles, self.waves), math.lcm(self.sharers, 2)), self.slots, self.tiles)

    @cached_property
    def tails(self) -> Tails:
        """Sized so that helpers, which pay for each hand-over, finish together with the owners."""
        helped = 1 if self.view.groups else self.tiles % self.slots  # the kernel counts those of groups
        if self.schedule != "stream_k" or not helped:
            return Tails()
        helpers, hand_over_steps = self.slots - helped, self.hand_over_steps
        per_tile = max(min(helpers // helped, int(math.sqrt(2 * self.steps / hand_over_steps))), 1)
        per_helper = ceil_div(helped * per_tile, helpers)
        steps = int((self.steps - per_helper * hand_over_steps) / (per_helper + per_tile))
        return Tails(self.slots if self.view.groups else helped, per_tile, steps, per_helper)

    @property
    def hand_over_steps(self) -> float:
        """That take as long as a helper does to pass on its sums and start again."""
        return (2 * self.partial_bytes + _HAND_OVER_BYTES) / self.stage_bytes

    @cached_property
    def longest_steps(self) -> int:
        """Of the busiest block."""
        return self.waves * self.steps - self.tails.per_tile * self.tails.steps

    def merged_blocks(self, group: int) -> tuple[float, float]:
        """How many blocks fetch each tile of A from L2 as one, and each of B. A GPC merges its SMs' requests. Blocks
        fill one GPC after another, but clusters are dealt round them, and so share only what they multicast."""
        if self.cluster_size > 1:
            return self.cluster_n, self.cluster_m
        together = min(max(self.blocks / GPCS, 2), self.patch_rows * self.patch_columns)
        height = min(group, self.patch_rows)
        columns = min((together + height - math.gcd(height, 8)) / height, self.patch_columns, together)
        return together / min(max(height, together / columns), together), together / columns

    @property
    def threads(self) -> int:
        """A warp for each loader, or a whole warpgroup when it must hand its registers over."""
        held = self.c_registers + self.held_boxes * self._box_registers
        needed = self.busy_registers + held + 2 * SPARE_REGISTERS
        hands_over = self.consumers > 1 and needed > REGISTERS[self.consumers][0]
        return self.consumers * WARPGROUP + (WARPGROUP if hands_over else 32 * (2 + self.view.is_block_scaled))

    @property
    def loader_registers(self) -> int:
        """Once they have handed the rest over."""
        whole = REGISTERS[self.consumers][0] * (self.consumers + 1)
        return whole - self.consumers * self.consumer_registers if self.has_busy_loaders else 24

    @cached_property
    def scale_run(self) -> int:
        """How many columns are sure to have one block scale, in every tile."""
        b = self.view.b
        if not b.scale or not self.view.is_block_scaled or (b.scale.stride and b.scale.block == 1):
            return 1
        return math.gcd(SCALE_BLOCK, *((self.tile_n // 2, self.view.d.columns) if b.is_gated else (self.tile_n,)))

    @property
    def load_step(self) -> int:
        """A ragged tile loads as few boxes of this many columns as cover it."""
        step = 32 if self.tile_n >= 128 else 16
        varies = self.view.b.is_ragged and self.view.accumulator.bits == 32 and self.tile_n % step == 0
        return step if varies else self.tile_n

    @property
    def width_step(self) -> int:
        """It is multiplied by the narrowest wgmma that covers it, of a multiple of this many columns. Each width is a
        loop to compile, and only wide tiles gain by many."""
        return 16 if self.load_step == 32 and self.tile_n > 128 and not self.view.promotes else self.load_step

    @property
    def box_rows(self) -> int:
        return BAND_ROWS >> self.view.a.is_gated

    @property
    def d_columns(self) -> int:
        """Of a tile."""
        return self.tile_n >> self.view.b.is_gated

    @property
    def runs_ahead(self) -> bool:
        """Whether a step starts before the last has ended. Long steps of several consumers cover each other's gaps."""
        if self.view.e or self.view.promotes or self.view.a.goes_by_registers:
            return False
        return self.consumers == 1 or (self.bands * self.tile_n <= _SHORT_STEP_COLUMNS and self.stages > 4)

    @property
    def staggered_steps(self) -> int:
        """The last of a block's only tile, which its consumers take one after another, so that one stores while the
        next multiplies. A consumer's boxes must then fit where its own rows of A were."""
        view = self.view
        is_plain = self.has_one_tile_each and self.schedule == "persistent" and self.boxes and not self.stages_c
        steps_vary = view.is_scattered  # from phase to phase
        if not is_plain or steps_vary or self.runs_ahead or view.e or view.promotes or view.a.goes_by_registers:
            return 0
        in_band = view.input_bytes * self.tile_k if view.a.transposed else self.line_bytes(view.a)
        room = self.stages * self.bands * (BAND_ROWS * in_band // round_up(self._box_bytes, _SWIZZLE_BYTES))
        return min(self.stages, self.steps - 1) if self.boxes <= room else 0

    @property
    def takes_turns(self) -> bool:
        """Whether two consumers issue their steps strictly in turn. That holds them half a step apart, so that one
        multiplies while the other rounds a finished tile. Sparse steps are bound by shared memory, and gain nothing."""
        return self.consumers == 2 and self.held_boxes > 0 and not self.view.e

    @property
    def long_turn(self) -> int:
        """The steps that each takes at once at both ends of a tile, since a smooth activation outlasts one."""
        is_plain = self.takes_turns and not (self.runs_ahead or self.view.a.goes_by_registers or self.view.is_scattered)
        if not is_plain or not self.view.has_slow_activation:
            return 0
        fewest = min(self.steps - self.tails.per_tile * self.tails.steps, self.tails.steps or self.steps)
        steps = min(self.stages - 1, _LONGEST_TURN, fewest // 4)
        return steps if steps > 1 else 0

    @property
    def most_stages(self) -> int:
        """As many as fit beside the narrowest worthwhile boxes, and no more than a block can fill. Promoting leaves no
        registers to hold a tile in, so stages give way to one in shared memory."""
        room = self.facts.shared_bytes_per_block - self.header_bytes - self._overhang
        if self.epilogue == "boxed" and not self.has_one_tile_each:
            may_park = self.view.promotes and room - self._parked_bytes >= 3 * self.stage_bytes and not self.run_bytes
            room -= self._parked_bytes if may_park else 2 * self.consumers * BAND_ROWS * LINE_BYTES // 2
        return min(room // self.stage_bytes, MAX_STAGES, (self.steps + 2 * bool(self.view.c_lines)) * self.waves)

    @property
    def boxes_offset(self) -> int:
        if self.has_one_tile_each:
            return self.header_bytes + (self.partial_bytes if self.schedule == "split_cluster" else 0)
        return self._end_of_stages

    @cached_property
    def box_columns(self) -> int:
        """The width that covers the tile in the fewest boxes that fit; 0 if D does not leave in boxes."""
        if self.epilogue != "boxed":
            return 0
        size, room = self.view.d.element_bytes, self.facts.shared_bytes_per_block - self.boxes_offset
        widest = min(LINE_BYTES, max(room // (2 * self.consumers * self.box_rows), 32)) // size
        widest = min(widest, self.d_columns, max(self.bands * self.d_columns // self.split_k, 32 // size))
        step = 8 << self.view.a.is_gated  # stmatrix takes two of a thread's pairs
        is_swizzled = self.view.d_lines is self.view.d  # along the tile's width, so only a power of two will do
        widths = [width for width in range(step, widest + 1, step) if not is_swizzled or width.bit_count() == 1]
        is_in_place = self.view.c is not None and self.view.c.tensor == self.view.d.tensor
        if self.split_k > 1 or is_in_place:  # boxes may overlap only where both would write the same values
            return max(width for width in widths if self.d_columns % width == 0)
        if self.has_one_tile_each:  # nothing hides the stores, so columns that two boxes have count too
            return min(widths, key=lambda width: ceil_div(self.d_columns, width) * (width + _BOX_COST_IN_COLUMNS))
        return min(widths, key=lambda width: ceil_div(self.d_columns, width))

    @property
    def boxes(self) -> int:
        """Of each consumer, in one tile."""
        return self.bands * ceil_div(self.d_columns, self.box_columns) if self.box_columns else 0

    @cached_property
    def stages_c(self) -> bool:
        """Whether C comes through the ring, after the tile's last step."""
        by_tma = self.view.c_lines and self.epilogue == "boxed" and not self.run_bytes and self.split_k == 1
        return bool(by_tma) and self.consumers * self._box_bytes <= self.stage_bytes

    @property
    def c_registers(self) -> int:
        """That hold C while the tile is summed; 0 if it does not fit."""
        if not (c := self.view.c) or self.stages_c:
            return 0
        is_packed = (
            c.column_stride == 1 and not (c.row_stride | c.batch_stride | c.columns) % 2 and not self.view.b.is_ragged
        )
        a_pair = ceil_div(c.element_bytes, 2) if is_packed else 2 * ceil_div(c.element_bytes, 4)
        needed = self.bands * self.tile_n // 4 * a_pair
        for_loads = 4 if self.schedule == "persistent" else 20
        return needed if self.busy_registers + needed + SPARE_REGISTERS + for_loads <= self.consumer_registers else 0

    @property
    def loads_c_late(self) -> bool:
        return self.view.c is not None and not (self.stages_c or self.c_registers)

    @cached_property
    def parks(self) -> bool:
        """Whether a finished tile waits in shared memory, to leave during the next."""
        if self.epilogue != "boxed" or self.has_one_tile_each or self.run_bytes or self.held_boxes:
            return False
        return self.boxes_offset + self.consumers * self.boxes * self._box_bytes <= self.facts.shared_bytes_per_block

    @property
    def held_boxes(self) -> int:
        """How many of them wait in registers, to leave during the next tile."""
        if self.epilogue != "boxed" or self.has_one_tile_each or self.view.promotes:
            return 0
        for_loads = 20 if self.loads_c_late or self.schedule == "stream_k" else 4
        free = self.consumer_registers - self.busy_registers - self.c_registers - SPARE_REGISTERS - for_loads
        return max(min(free // self._box_registers, self.boxes), 0)

    @property
    def run_bytes(self) -> int:
        """The widest plain store that D allows; 0 if TMA can store it."""
        lines = self.view.d_lines
        widest = math.gcd(lines.row_alignment, lines.columns * lines.element_bytes) if lines else 0
        return widest if self.view.groups or not self.view.has_d_map else widest % TMA_ALIGNMENT

    @property
    def shared_bytes(self) -> int:
        buffers = self.consumers * (self.boxes if self.has_one_tile_each or self.parks else 2)
        return max(self._end_of_stages, self.boxes_offset + buffers * self._box_bytes)

    def trims(self, operand: Operand) -> bool:
        """Whether the loaders leave out its rows past the edge."""
        view, is_a = self.view, operand is self.view.a
        lacks_a_map = operand.is_implicit and not operand.transposed  # for its last lines
        if operand.is_ragged or operand.is_gated or (is_a and view.e) or lacks_a_map:
            return False
        extent, tile = (view.rows, self.tile_m) if is_a else (view.columns, self.tile_n)
        if self.anchor and is_a != view.swapped:  # its rows are any m
            return True
        is_one_box = extent < tile and self.sharers == 1 and not operand.transposed  # which is cut to fit
        return extent % (tile * (self.cluster_m if is_a else self.cluster_n)) > 0 and not is_one_box

    def line_bytes(self, operand: Operand) -> int:
        """Of its tile in shared memory."""
        depth = self.tile_k // (2 if self.view.e and operand is self.view.a else 1)
        return operand.line_across if operand.transposed else math.gcd(depth * self.view.input_bytes, LINE_BYTES)

    def _promotion(self) -> tuple[bool, int]:
        """Whether one set of sums is promoted while the tensor cores make the next, and the columns of each."""
        if self.width_step < self.tile_n:
            return False, self.tile_n
        free = self.consumer_registers - self._vector_registers() - SPARE_REGISTERS
        free -= self.tile_n // 4 * (self.view.is_block_scaled and self.scale_run == 1)  # for the next step's too
        if (self.bands + 2) * self.band_registers <= free:
            return True, self.tile_n
        takes_halves = self.tile_m <= 2 * BAND_ROWS and self.tile_n % 16 == 0 and 2 * self.band_registers <= free
        return takes_halves, self.tile_n >> takes_halves

    def _patches(self, operand: Operand, extent: int, size: int) -> int:
        """Along a ragged axis, the most that any offsets give."""
        return (extent + min(self.view.groups if operand.is_ragged else 1, extent) * (size - 1)) // size

    def _vector_registers(self) -> int:
        """That hold a bias and scales."""
        a, b = self.view.a, self.view.b
        by_row, by_column = 2 * self.bands, ceil_div(self.tile_n, 32)
        by_step = self.tile_n // (self.scale_run if self.scale_run > 1 else 4)
        scales = by_step if self.view.is_block_scaled else by_column
        return by_row * (bool(a.bias) + bool(a.scale)) + by_column * bool(b.bias) + scales * bool(b.scale)

    def _tile_bytes(self, operand: Operand, rows: int) -> int:
        across = rows * self.view.input_bytes
        return (round_up(across, operand.line_across) if operand.transposed else across) * self.tile_k

    @property
    def _overhang(self) -> int:
        """wgmma reads whole bands, so the last may run past the stage. Its extra rows are never stored."""
        return (self.padded_m - self.tile_m) * LINE_BYTES

    @property
    def _end_of_stages(self) -> int:
        return self.header_bytes + self.stages * self.stage_bytes + self._overhang

    @property
    def _box_bytes(self) -> int:
        return self.box_rows * self.box_columns * self.view.d.element_bytes

    @property
    def _parked_bytes(self) -> int:
        line_bytes = round_up(self.d_columns * self.view.d.element_bytes, LINE_BYTES)
        return self.consumers * self.bands * self.box_rows * line_bytes

    @property
    def _box_registers(self) -> int:
        return self.box_rows * self.box_columns // (2 * WARPGROUP) * ceil_div(self.view.d.element_bytes, 2)
