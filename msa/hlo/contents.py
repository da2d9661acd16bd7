"""What the layout-copy report needs to know of an instruction: what is fused into it, and which
parts of it rearrange data."""

from collections.abc import Iterator

from msa.hlo.dataflow import Dataflow
from msa.hlo.ir import Computation, Instruction, origin
from msa.hlo.metadata import ProvenanceTable
from msa.model.parts import Contents, Rearrangement, Source

_REARRANGING = frozenset(["copy", "copy-start", "reshape", "transpose"])
_PLUMBING = frozenset(["bitcast", "constant", "get-tuple-element", "parameter", "tuple"])
_DESCRIBED = _REARRANGING | {"custom-call", "fusion"}


class ContentsReader:
    def __init__(self, flow: Dataflow, provenance: ProvenanceTable) -> None:
        self._flow, self._provenance = flow, provenance
        self._fused: dict[Computation, list[Instruction]] = {}

    def of(self, instruction: Instruction) -> Contents | None:
        """None if the opcode says it all."""
        if instruction.opcode in _DESCRIBED:
            parts = self._parts(instruction)
        elif instruction.async_phase == "start":
            parts = self._parts(instruction.wrapped)
        else:
            return None
        rearranging = (each for each in parts if each.opcode in _REARRANGING and each.operands)
        return Contents(
            operations=tuple(dict.fromkeys(map(_operation, parts))),
            rearrangements=tuple(map(self._rearrangement, rearranging)),
            made_from=tuple(self._made_from(instruction)),
        )

    def _parts(self, instruction: Instruction) -> list[Instruction]:
        """The instructions that do its work, each once, however deeply they are fused."""
        if instruction.opcode not in ("fusion", "call"):
            return [instruction]
        body = instruction.callee("calls" if instruction.opcode == "fusion" else "to_apply")
        if body not in self._fused:
            working = (each for each in body.instructions if each.opcode not in _PLUMBING)
            parts = dict.fromkeys(part for each in working for part in self._parts(each))
            self._fused[body] = list(parts)
        return self._fused[body]

    def _rearrangement(self, instruction: Instruction) -> Rearrangement:
        file, line, op_name = self._provenance.of(instruction)
        shape = instruction.shape
        return Rearrangement(
            name=instruction.name,
            opcode=instruction.opcode,
            operand=instruction.operands[0].shape,
            result=shape.elements[0] if instruction.opcode == "copy-start" else shape,
            permutation=tuple(instruction.integers("dimensions")),
            source=Source(file, line) if file else None,
            op_name=op_name,
        )

    def _made_from(self, fusion: Instruction) -> Iterator[tuple[str, tuple[str, ...]]]:
        if fusion.opcode != "fusion" or not fusion.shape.is_tuple:
            return
        body, value_of = fusion.callee(), self._flow.value_of
        # For each instruction, the operands of the fusion that reach it, as a bit for each.
        reaching = {parameter: 1 << number for number, parameter in enumerate(body.parameters)}
        for instruction in body.instructions:
            bits = reaching.get(instruction, 0)
            for operand in instruction.operands:
                bits |= reaching[operand]
            reaching[instruction] = bits
        for index, result in value_of[fusion].arrays():
            bits = reaching[origin(body.root, index)[0]]
            if bits != reaching[body.root]:
                used = (each for number, each in enumerate(fusion.operands) if bits >> number & 1)
                names = (array.name for each in used for _, array in value_of[each].arrays())
                yield result.name, tuple(dict.fromkeys(names))


def _operation(instruction: Instruction) -> str:
    if instruction.opcode == "custom-call":
        return f"custom-call:{instruction.custom_call_target}"
    return instruction.opcode
