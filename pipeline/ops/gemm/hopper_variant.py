"""One setting of the Hopper kernel's tunables: the rules it must keep, and the sizes that follow from it."""

import math
from dataclasses import dataclass

from pipeline.device.protocol import DeviceFacts
from pipeline.ops.gemm.hopper_view import TMA_ALIGNMENT, Operand, View

SCHEDULES = ("persistent", "split_cluster", "split_workspace")
EPILOGUES = ("boxed", "direct")
BAND_ROWS = 64  # the M of one wgmma
LINE_BYTES = 128  # of the widest swizzle
WARPGROUP = 128
MAX_TILE = 256
MAX_STAGES = 32
MAX_CLUSTER = 8

_BARRIER_BYTES = 1024
_METADATA_LINE_BYTES = 16
# By the number of consumers: a thread's registers as launched, and once the loaders have handed theirs over.
_REGISTERS = {1: (255, 255), 2: (168, 240), 3: (128, 160)}
_SPARE_REGISTERS = 28  # for addresses and counters


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return -(-a // b) * b


@dataclass(slots=True)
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
    epilogue: str
    stages: int = 0
    group: int = 1

    @property
    def consumers(self) -> int:
        return (1, 2, 3, 2)[(self.tile_m - 1) // BAND_ROWS]

    @property
    def padded_m(self) -> int:
        return round_up(self.tile_m, BAND_ROWS)

    @property
    def bands(self) -> int:
        """Of each consumer."""
        return 2 if self.tile_m > 3 * BAND_ROWS else 1

    @property
    def sharers(self) -> int:
        return self.cluster_m * self.cluster_n

    @property
    def cluster_size(self) -> int:
        return self.sharers * (self.split_k if self.schedule == "split_cluster" else 1)

    @property
    def steps(self) -> int:
        """Of the longest slice of K."""
        return ceil_div(self.view.k, self.tile_k * self.split_k)

    @property
    def patch_grid(self) -> tuple[int, int]:
        d = self.view.d
        return ceil_div(d.rows, self.tile_m * self.cluster_m), ceil_div(d.columns, self.tile_n * self.cluster_n)

    @property
    def tiles(self) -> int:
        """Those that only fill up a cluster are counted too."""
        rows, columns = self.patch_grid
        return rows * columns * self.sharers * self.view.d.batch

    @property
    def slots(self) -> int:
        """Blocks that run at once. A cluster lies within one GPC, whose SMs come in pairs, so large ones strand some."""
        size, sms = self.cluster_size, self.facts.sm_count
        return max((sms if size <= 2 else sms * 10 // 11) // size, 1) * size

    @property
    def waves(self) -> int:
        return ceil_div(self.tiles * self.split_k, self.slots)

    @property
    def blocks(self) -> int:
        """A persistent grid is no larger than its number of waves needs."""
        return (
            self.tiles * self.split_k if self.split_k > 1 else round_up(ceil_div(self.tiles, self.waves), self.sharers)
        )

    @property
    def band_registers(self) -> int:
        return self.tile_n * self.view.accumulator.bits // 64

    @property
    def sum_registers(self) -> int:
        return self.band_registers * (self.bands + self.view.promotes)

    @property
    def threads(self) -> int:
        """Two loader warps, or a whole warpgroup when it must hand its registers over."""
        held = self.held_boxes * self._box_registers if self.held_boxes else 0
        is_tight = self.sum_registers + held + 2 * _SPARE_REGISTERS > _REGISTERS[self.consumers][0]
        return self.consumers * WARPGROUP + (WARPGROUP if is_tight and self.consumers > 1 else 64)

    @property
    def a_bytes(self) -> int:
        return self._tile_bytes(self.view.a, self.tile_m) // (2 if self.view.e else 1)

    @property
    def b_bytes(self) -> int:
        return self._tile_bytes(self.view.b, self.tile_n)

    @property
    def stage_bytes(self) -> int:
        metadata = round_up(self.tile_m * _METADATA_LINE_BYTES, 1024) if self.view.e else 0
        return self.a_bytes + self.b_bytes + metadata

    @property
    def partial_bytes(self) -> int:
        return 4 * self.padded_m * self.tile_n

    @property
    def most_stages(self) -> int:
        """As many as fit beside the narrowest worthwhile boxes, and no more than a block can fill."""
        narrow_boxes = 2 * self.consumers * BAND_ROWS * 64 if self.epilogue == "boxed" else 0
        room = self.facts.shared_bytes_per_block - _BARRIER_BYTES - self._overhang - narrow_boxes
        return min(room // self.stage_bytes, MAX_STAGES, max(self.steps * self.waves, 2))

    @property
    def box_columns(self) -> int:
        """The widest box of D that divides the tile and fits; 0 if D does not leave in boxes."""
        if self.epilogue != "boxed":
            return 0
        size = self.view.d.element_bytes
        room = self.facts.shared_bytes_per_block - _BARRIER_BYTES - self.stages * self.stage_bytes
        widest = min(LINE_BYTES, max(room // (2 * self.consumers * BAND_ROWS), 32)) // size
        if self.view.d_lines is self.view.d:  # a line of the box is a swizzle's width
            return math.gcd(self.tile_n, 1 << widest.bit_length() - 1)
        return max(columns for columns in range(8, widest + 1, 8) if self.tile_n % columns == 0)

    @property
    def run_bytes(self) -> int:
        """The widest plain store that D allows; 0 if TMA can store it."""
        lines = self.view.d_lines
        run = math.gcd(lines.row_alignment, lines.columns * lines.element_bytes) if lines else 0
        return run % TMA_ALIGNMENT

    @property
    def held_boxes(self) -> int:
        """Of each consumer: how many wait in registers, to leave during the next tile."""
        if self.epilogue != "boxed" or self.waves == 1:
            return 0
        free = _REGISTERS[self.consumers][1] - self.sum_registers - _SPARE_REGISTERS - (16 if self.view.c else 4)
        return max(min(free // self._box_registers, self.bands * self.tile_n // self.box_columns), 0)

    @property
    def shared_bytes(self) -> int:
        boxes = 2 * self.consumers * BAND_ROWS * self.box_columns * self.view.d.element_bytes
        partials = self.partial_bytes if self.schedule == "split_cluster" else 0
        return _BARRIER_BYTES + max(self.stages * self.stage_bytes + self._overhang + boxes, partials)

    def broken_rule(self) -> str | None:
        """The first rule on shapes that this variant breaks. Shared memory is checked apart, once stages are set."""
        return self._tile_rule() or self._cluster_rule() or self._split_rule() or self._epilogue_rule()

    def _tile_rule(self) -> str | None:
        view, line = self.view, LINE_BYTES // self.view.input_bytes
        if self.tile_m % 8 or self.tile_n % 8 or max(self.tile_m, self.tile_n) > MAX_TILE:
            return f"tile_m and tile_n must be multiples of 8, up to {MAX_TILE}"
        if self.tile_m % BAND_ROWS and (view.a.transposed or view.e):
            return f"tile_m must be a multiple of {BAND_ROWS} when its operand is sparse or not contiguous in K"
        if self.tile_n % 16 and (view.accumulator.bits == 16 or (view.accumulator.is_integer and self.tile_n > 24)):
            return f"tile_n must be a multiple of 16 for sums in {view.accumulator.name}"
        depths = (line,) if view.promotes else (line, 2 * line) if view.e else (line, 2 * line, 4 * line)
        if self.tile_k not in depths:
            return f"tile_k must be one of {', '.join(map(str, depths))} for these types"
        launched, grown = _REGISTERS[self.consumers]  # ptxas wants one wgmma to fit in the first
        if self.band_registers + _SPARE_REGISTERS > launched or self.sum_registers + _SPARE_REGISTERS > grown:
            return f"the sums of a {self.tile_m} x {self.tile_n} tile, {self.sum_registers} a thread, do not fit in registers"
        return None

    def _cluster_rule(self) -> str | None:
        if self.cluster_size > MAX_CLUSTER:
            return f"a cluster holds at most {MAX_CLUSTER} blocks, and this one needs {self.cluster_size}"
        for name, operand, rows, sharers in (
            ("cluster_n", self.view.a, self.tile_m, self.cluster_n),
            ("cluster_m", self.view.b, self.tile_n, self.cluster_m),
        ):
            if (lines := self.tile_k if operand.transposed else rows) % (8 * sharers):
                return f"{name} must divide the {lines} lines of the shared tile into multiples of 8"
        return None

    def _split_rule(self) -> str | None:
        if (self.split_k == 1) != (self.schedule == "persistent"):
            return "split_k must be 1 with schedule=persistent, and 2 or more with the others"
        if self.split_k > ceil_div(self.view.k, self.tile_k):
            return f"split_k must not exceed the {ceil_div(self.view.k, self.tile_k)} steps of K"
        if self.schedule == "split_workspace" and self.waves > 1:
            return f"split_workspace needs all its {self.blocks} blocks to run at once, and only {self.slots} can"
        return None

    def _epilogue_rule(self) -> str | None:
        if self.epilogue == "direct":
            return None
        if self.split_k > 1 or self.tile_m % BAND_ROWS:
            return f"epilogue=boxed needs split_k=1 and a tile_m that is a multiple of {BAND_ROWS}"
        if self.view.d_lines is None or self.tile_n * self.view.d.element_bytes % TMA_ALIGNMENT:
            return "epilogue=boxed needs D contiguous along tile_n in runs of 16 bytes, or of 16 bits and contiguous along tile_m"
        return None

    def _tile_bytes(self, operand: Operand, rows: int) -> int:
        return (round_up(rows, BAND_ROWS) if operand.transposed else rows) * self.tile_k * self.view.input_bytes

    @property
    def _overhang(self) -> int:
        """wgmma reads whole bands, so the last may run past the stage. Its extra rows are never stored."""
        return (self.padded_m - self.tile_m) * LINE_BYTES

    @property
    def _box_registers(self) -> int:
        return self.box_columns // 4 * ceil_div(self.view.d.element_bytes, 2)
