"""Stage: checksum every tensor, and write out those that the results file keeps."""

from pipeline.results.blobs import write_blob
from pipeline.results.record import StoredTensor, Verification
from pipeline.stages.case import Case
from pipeline.tensor.ref import TensorRef
from pipeline.tensor_ops.compare import checksum
from pipeline.tensor_ops.fill import fill
from pipeline.tensor_ops.transfer import download_chunks

SMALL_BYTES = 1 << 20
_EVIDENCE_BYTES = 256 << 20  # under `auto`, a failed case's larger tensors would fill the disk
_CHUNK_BYTES = 32 << 20


def store(case: Case) -> None:
    for name in (*case.plan.tensors, *(each.spec.name for each in case.plan.subject.workspace if each.is_stored)):
        ref = case.tensors[name]
        digest = case.outcome.checksums[name] = case.checksums.get(name) or checksum(case.device, ref)
        if _is_kept(case, ref):
            case.outcome.tensors[name] = _write(case, ref, digest)
            if (
                name in case.outcome.verification
                and name in case.data.copies
                and case.plan.tensors[name].role == "inout"
            ):
                case.outcome.verification[name].tensors["initial"] = _initial(case, name)


def store_evidence(case: Case, failed: Verification, name: str, expected: TensorRef | None) -> None:
    """What a failed pass started from, what it should have made, and what it made."""
    if not case.blob_folder:
        return
    for each, tensor in case.plan.tensors.items():
        if tensor.role in ("input", "inout") and case.current.fills[each] and _is_kept(case, case.tensors[each]):
            failed.tensors[each] = _initial(case, each)
    for purpose, ref in (("computed", case.tensors[name]), ("expected", expected)):
        if ref and _is_kept(case, case.tensors[name]):
            failed.tensors[purpose] = _write(case, ref, checksum(case.device, ref))


def _is_kept(case: Case, ref: TensorRef) -> bool:
    wanted, limit = case.config.output.tensors, _EVIDENCE_BYTES if case.has_failed else SMALL_BYTES
    return wanted == "all" or (wanted == "auto" and ref.spec.size * ref.spec.dtype.numpy.itemsize <= limit)


def _initial(case: Case, name: str) -> StoredTensor:
    ref, values = case.data.copies.get(name, case.tensors[name]), case.current.fills[name]
    if name not in case.data.copies and values and checksum(case.device, ref) != case.data.checksums[name]:
        ref = case.data.allocate(ref.spec)  # the kernel overwrote it
        fill(case.device, ref, values)
    return _write(case, ref, case.data.checksums[name])


def _write(case: Case, ref: TensorRef, digest: str) -> StoredTensor:
    assert case.blob_folder
    dtype = ref.spec.dtype
    return write_blob(
        case.blob_folder,
        digest,
        dtype.name,
        dtype.numpy.name,
        ref.spec.shape,
        lambda: download_chunks(case.device, ref, _CHUNK_BYTES),
    )
