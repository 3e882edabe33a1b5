"""Recording a function's tensor operations, backward passes included, to replay without Python.

`torch.compile` needs half a minute and a C++ compiler, and `make_fx` a second of imports. For one
fixed set of shapes, noting each operation as it runs takes a tenth of a second.
"""

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode

Step = Callable[..., tuple[Tensor, ...]]
Replacements = Mapping[Any, Callable[..., Any]]
"""For some operations, a function of their arguments to record instead. It may decline."""
_ARITHMETIC = {torch.ops.aten.add, torch.ops.aten.sub, torch.ops.aten.mul, torch.ops.aten.div}


def record(step: Step, examples: Sequence[Tensor], replacements: Replacements) -> Step:
    """`step` for tensors of these shapes. It must not branch on values or write in place."""
    recorder = _Recorder(replacements)
    for i, example in enumerate(examples):
        recorder.name(example, recorder.graph.placeholder(f"input{i}"))
    with recorder:
        outputs = step(*examples)
    recorder.graph.output(recorder.nodes_of(outputs))
    recorder.graph.eliminate_dead_code()
    with warnings.catch_warnings():
        # TorchScript is deprecated, and has no successor this quick.
        warnings.filterwarnings("ignore", r"`torch\.jit\.\w+` is deprecated")
        warnings.filterwarnings("ignore", "The TorchScript type system")
        replay: Step = torch.jit.script(fx.GraphModule(recorder.constants, recorder.graph))
    return replay


class _Recorder(TorchDispatchMode):
    def __init__(self, replacements: Replacements) -> None:
        super().__init__()
        self.replacements, self.graph = replacements, fx.Graph()
        self.constants: dict[str, Tensor] = {}
        self._nodes: dict[Tensor, fx.Node] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # keeping Dynamo out of this class would import it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self.replacements:
            with self:
                result = self.replacements[func](*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = func(*args, **kwargs)
        if func is torch.ops.aten.detach.default:
            self.name(result, self.nodes_of(args[0]))
        elif self._depends_on_inputs(args):
            if func.overloadpacket in _ARITHMETIC and isinstance(args[1], int | float):
                # At each replay, making a tensor of the number would cost more than the operation.
                args = (args[0], torch.tensor(args[1], dtype=result.dtype), *args[2:])
            arguments = self.nodes_of(args), self.nodes_of(kwargs)
            self.name(result, self.graph.call_function(func.overloadpacket, *arguments))
        return result

    def name(self, result: Any, node: fx.Node) -> None:
        if isinstance(result, Tensor):
            self._nodes[result] = node
        elif result is not None:
            for i, item in enumerate(result):
                self.name(item, self.graph.call_function(operator.getitem, (node, i)))

    def nodes_of(self, values: Any) -> Any:
        return fx.node.map_aggregate(values, self._node)

    def _node(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value not in self._nodes:
            name = f"constant{len(self.constants)}"
            self.constants[name], self._nodes[value] = value, self.graph.get_attr(name)
        return self._nodes[value]

    def _depends_on_inputs(self, args: Any) -> bool:
        """If not, the result is a constant, and is worked out only once."""
        leaves = torch.utils._pytree.tree_leaves(args)
        nodes = [self._nodes.get(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
        return any(node is not None and node.op != "get_attr" for node in nodes)
