"""The optimizer's base class: its slots, and all that happens to gradients and variables around the update rule."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, MutableMapping, Sequence
from typing import Any

import numpy as np

from kerasish import initializers, ops
from kerasish._base import naming, reads, strategy, tree
from kerasish._base.authorship import is_builtin_value
from kerasish._base.caches import cached_property
from kerasish._base.errors import warn
from kerasish._base.integers import is_integer
from kerasish._base.missing_names import runner_advice
from kerasish._base.pickling import is_builtin
from kerasish._engine import (
    NOT_PLANNED,
    EagerPlans,
    GradientTape,
    IndexedSlices,
    Tensor,
    Variable,
    as_tensor,
    context,
)
from kerasish._serialization.config_capture import Configurable, refuse
from kerasish._serialization.registry import CustomObjects, CustomObjectScope, serialize_keras_object
from kerasish.ops.stateless import StatelessScope
from kerasish.optimizers import slots
from kerasish.optimizers.gradients import Gradient, Update, checked_gradients, clip_by_joint_norm, clip_by_value, scaled
from kerasish.optimizers.schedules import LearningRateSchedule

LearningRate = float | LearningRateSchedule | Callable[[], Any]

_RENAMED_ARGUMENTS = {"lr": "learning_rate", "decay": "weight_decay, or a schedule such as InverseTimeDecay"}
_CLIPPING_ARGUMENTS = ("clipnorm", "clipvalue", "global_clipnorm")


class Optimizer(Configurable):
    """The base of optimizers. A subclass adds its slots in `build` and changes one variable in `update_step`.

    A variable whose `overwrite_with_gradient` is true has no slots: each step replaces its value with its gradient.

    Args:
        learning_rate: a number, a `LearningRateSchedule`, or a function of no arguments. A compiled step
            traces the function once, so what changes must be read from variables.
        weight_decay: before each update, `w -= learning_rate * weight_decay * w`.
        clipnorm, global_clipnorm, clipvalue: a limit on the norm of each gradient, on that of all together,
            or on each element. At most one may be set.
        use_ema, ema_momentum: keep a moving average of each variable. `fit` ends with the averages in place.
        ema_overwrite_frequency: also put the averages in place every so many updates.
        loss_scale_factor: `scale_loss` multiplies by it, and `apply` divides the gradients by it.
        gradient_accumulation_steps: update once in so many calls, with the mean of their gradients.
    """

    _paths_without_gradient: frozenset[str] = frozenset()  # The variables that a warning has already named.
    _inner: Sequence[Optimizer] = ()  # The optimizers to which a wrapper leaves the updates.

    def __init__(
        self,
        learning_rate: LearningRate,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        for key, value in kwargs.items():
            if key != "decay" or value:  # Old configs hold decay=0, which does nothing.
                advice = f" Use {_RENAMED_ARGUMENTS[key]}." if key in _RENAMED_ARGUMENTS else ""
                raise ValueError(f"{type(self).__name__} does not take {key}={value!r}.{advice}{runner_advice([key])}")
        self.name = naming.checked_name(name) if name else naming.unique_name(type(self).__name__)
        self.weight_decay = weight_decay
        self.clipnorm = clipnorm
        self.clipvalue = clipvalue
        self.global_clipnorm = global_clipnorm
        self.use_ema = use_ema
        self.ema_momentum = ema_momentum
        self.ema_overwrite_frequency = ema_overwrite_frequency
        self.loss_scale_factor = loss_scale_factor
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self._check_arguments()

        self.built = False
        self._slot_table = slots.SlotTable()
        self._trainable_variables: list[Variable] = []
        self._indices: dict[Variable, int] = {}
        self._undecayed: set[Variable] = set()
        self._undecayed_names: list[str] = []
        self._iterations = self.add_variable((), dtype="int32", name="iteration")
        self._learning_rate: Any = learning_rate
        if not callable(learning_rate):
            self._learning_rate = self.add_variable((), name="learning_rate")
            with context.eagerly():
                self._assign_rate(learning_rate)

    def _require_range(self, *names: str, low: float = 0, high: float = math.inf) -> None:
        """Raise unless each named hyperparameter is `None`, or a number from `low` to `high`."""
        for name in names:
            value = getattr(self, name)
            if isinstance(value, str) or (isinstance(value, numbers.Real) and not low <= float(value) <= high):
                raise ValueError(f"{type(self).__name__}: {name} must be a number in [{low}, {high}], got {value!r}.")

    def _check_arguments(self) -> None:
        self._require_range("weight_decay", "loss_scale_factor", *_CLIPPING_ARGUMENTS)
        self._require_range("ema_momentum", high=1)
        given = [name for name in _CLIPPING_ARGUMENTS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{type(self).__name__}: {' and '.join(given)} cannot be combined. Keep one.")
        for name in ("ema_overwrite_frequency", "gradient_accumulation_steps"):
            value = getattr(self, name)
            if value is not None and not is_integer(value, minimum=1):
                raise ValueError(f"{type(self).__name__}: {name} must be a positive int or None, got {value!r}.")

    @property
    def iterations(self) -> Variable | Tensor:
        """The count of updates so far. Calls that only accumulate gradients are not counted."""
        steps = self.gradient_accumulation_steps
        return self._iterations // steps if steps else self._iterations

    @property
    def learning_rate(self) -> Any:
        """The present rate: a variable, which may be assigned to between steps, or a schedule's value."""
        rate = self._learning_rate
        if isinstance(rate, LearningRateSchedule):
            return as_tensor(rate(self._iterations.value))  # As in Keras, calls that only accumulate count too.
        return as_tensor(rate()) if callable(rate) else rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._slot_table.remove((None, "learning_rate", 0))
            self._learning_rate = value
        elif callable(self._learning_rate):
            raise TypeError(
                f'Optimizer "{self.name}" follows a schedule, so its learning_rate cannot be set. '
                "Create it with a number as its learning_rate."
            )
        else:
            self._assign_rate(value)

    lr = learning_rate

    def _assign_rate(self, value: Any) -> None:
        if value is None or isinstance(value, str) or (isinstance(value, numbers.Real) and not math.isfinite(value)):
            raise ValueError(f"learning_rate must be a finite number, a schedule or a function, got {value!r}.")
        self._learning_rate.assign(value)

    def _rate_of_update(self) -> Tensor:
        """The rate that the next update applies."""
        return as_tensor(self.learning_rate)

    # Building.

    def build(self, variables: Iterable[Variable]) -> None:
        """Make the state for updating `variables`. A subclass calls this first, and then adds its slots."""
        if self.built:
            return
        self._slot_table.begin_build()
        self._trainable_variables = known = list(dict.fromkeys(variables))
        self._indices = {variable: index for index, variable in enumerate(known)}
        self._built_layout = self._layout()
        self.built = True
        self._model_variables_moving_average: list[Variable | None] = []
        self._accumulated_gradients: list[Variable] = []
        if self.use_ema:
            self._model_variables_moving_average = [self._add_average(variable) for variable in known]
        if self.gradient_accumulation_steps:
            self._accumulated_gradients = [self.add_variable_from_reference(v, "gradient_accumulator") for v in known]

    def _add_average(self, variable: Variable) -> Variable | None:
        if variable.overwrite_with_gradient:
            return None
        return self.add_variable_from_reference(variable, "average", slots.starting_at(variable))

    def _layout(self) -> list[Any]:
        """The settings that decide which slots there are."""
        overwritten = [index for index, each in enumerate(self._trainable_variables) if each.overwrite_with_gradient]
        return [bool(self.use_ema), bool(self.gradient_accumulation_steps), *overwritten]

    def _build_for(self, variables: Sequence[Variable]) -> None:
        """Build, or catch up with variables that have become trainable since, or with settings that need new slots."""
        if not self.built or self._built_layout != self._layout() or any(v not in self._indices for v in variables):
            self._rebuild(self._merged(self._trainable_variables, variables))

    def _split(self, variables: Sequence[Variable]) -> list[tuple[Optimizer, list[Variable]]]:
        """Each inner optimizer, with those of `variables` that it updates."""
        return []

    def _family(self) -> list[Optimizer]:
        """This optimizer and all that are inside it, wrappers first."""
        return [self, *[member for inner in self._inner for member in inner._family()]]

    def _merged(self, known: Sequence[Variable], more: Sequence[Variable]) -> list[Variable]:
        """Both lists in one. If `more` covers `known`, its order is kept, as if it had been given to a first build."""
        if set(known) <= set(more) and not (known and self._slot_table.is_positional()):
            return list(more)
        return list(dict.fromkeys([*known, *more]))

    def _rebuild(self, variables: Sequence[Variable], *, reuse_slots: bool = True) -> None:
        """Run `build` again, and hand it the slots that exist in place of new ones. That lets any subclass grow."""
        with context.eagerly(), reads.paused():
            if self.built:
                table = self._slot_table
                old_slots = set(table.variables.values()) - set(table.made_before_build.values())
                for name, value in list(vars(self).items()):
                    if type(value) in (list, dict) and slots.holds_any(value, old_slots):
                        setattr(self, name, slots.without(value, old_slots))
                self._slot_table = table.before_build(reuse=reuse_slots)
                self.built = False
            self.build(list(variables))
            self._slot_table.reusable = {}
        if not self.built:
            raise ValueError(f"{type(self).__name__}.build must call super().build(variables).")

    def _forget(self, variables: Collection[Variable]) -> None:
        """Drop the slots of variables that their model no longer has."""
        for member in self._family():
            kept = [variable for variable in member._trainable_variables if variable not in variables]
            if len(kept) < len(member._trainable_variables):
                member._rebuild(kept, reuse_slots=not member._slot_table.is_positional())
                vars(member).pop("_eager_plans", None)

    def _get_variable_index(self, variable: Variable) -> int:
        """The place of a model's variable among those given to `build`."""
        return self._indices[variable]

    def _add_slot(self, owner: Variable | None, name: str | None, shape: Any, dtype: Any, initializer: Any) -> Variable:
        def create() -> Variable:
            label = name if owner is None else f"{owner.path.replace('/', '_')}_{name or 'var'}"
            with naming.name_scope(self.name):
                return Variable(initializers.get(initializer), shape, dtype, trainable=False, name=label)

        return self._slot_table.add(owner, name, shape, create)

    def add_variable(
        self,
        shape: Any,
        initializer: Any = "zeros",
        dtype: Any = None,
        aggregation: str = "none",
        layout: Any = None,
        name: str | None = None,
    ) -> Variable:
        """Add a variable to the optimizer's state."""
        refuse(self, layout=layout)
        variable = self._add_slot(None, name, shape, dtype, initializer)
        variable.aggregation = aggregation
        return variable

    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Any = "zeros"
    ) -> Variable:
        """Add a slot: a variable with the shape and dtype of one of the model's."""
        return self._add_slot(reference_variable, name, reference_variable.shape, reference_variable.dtype, initializer)

    def add_optimizer_variables(
        self, trainable_variables: Sequence[Variable], name: str | Sequence[str], initializer: Any = "zeros"
    ) -> Any:
        """Add a slot for each variable and return their list. For several names, return a tuple of such lists.

        A variable that is overwritten with its gradient gets `None`.
        """
        if isinstance(name, str):
            return self.add_optimizer_variables(trainable_variables, [name], [initializer])[0]
        slot_initializers = initializer if isinstance(initializer, list | tuple) else [initializer] * len(name)
        if len(slot_initializers) != len(name):
            raise ValueError(f"There are {len(name)} names of slots but {len(slot_initializers)} initializers.")
        lists: tuple[list[Variable | None], ...] = tuple([] for _ in name)
        for variable in trainable_variables:
            for slot_list, slot_name, slot_initializer in zip(lists, name, slot_initializers):
                if variable.overwrite_with_gradient:
                    slot_list.append(None)
                else:
                    slot_list.append(self.add_variable_from_reference(variable, slot_name, slot_initializer))
        return lists

    # Updating.

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        """Change one variable and its slots, with `assign`, `assign_add` and `assign_sub`."""
        raise NotImplementedError(f"{type(self).__name__} needs update_step(self, gradient, variable, learning_rate).")

    def assign(self, variable: Variable, value: Any) -> None:
        variable.assign(value)

    def assign_add(self, variable: Variable, value: Any) -> None:
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: Any) -> None:
        variable.assign_sub(value)

    def _takes_sparse(self) -> bool:
        """Whether `update_step` takes `IndexedSlices` as they are. If not, they are made dense for it."""
        return False

    def _begin_update(self) -> None:
        """Advance any state that all variables share."""

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        """`apply`, for pairs of a gradient and its variable. Returns the count of calls so far."""
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    def apply(self, grads: Iterable[Any], trainable_variables: Iterable[Variable] | None = None) -> None:
        """Take one step. A variable whose gradient is `None` is skipped, and named in a warning the first time.

        `trainable_variables` are by default those that the optimizer was built for. Under a distribution, the
        gradients are first averaged over the ranks.
        """
        if trainable_variables is None and not self.built:
            raise ValueError(f'Optimizer "{self.name}" has no variables yet. Pass them to apply, or call build.')
        variables = self._trainable_variables if trainable_variables is None else list(trainable_variables)
        processes = strategy.current()
        with context.untaped(), processes.replicated():
            gradients, updated = checked_gradients(list(grads), variables, owner=f'Optimizer "{self.name}"')
            if not variables:
                return
            self._build_for(variables)
            processes.share_optimizer_state(self, variables)
            self._warn_of_missing_gradients(variables, updated)
            gradients = processes.average_gradients(gradients)
            take_step = functools.partial(self._take_step, updated=updated, variables=variables)
            is_plannable = functools.partial(self._runs_only_builtin_code, updated)
            # Each choice of variables gets its own plan. Their ids are a safe key, since the plan keeps them alive.
            variable_ids = tuple(map(id, updated)), tuple(map(id, variables))
            result = self._eager_plans.call(
                take_step, args=(gradients,), kwargs={}, is_plannable=is_plannable, mode=variable_ids
            )
            if result is NOT_PLANNED:
                take_step(gradients)

    @cached_property
    def _eager_plans(self) -> EagerPlans:
        return EagerPlans()

    def _runs_only_builtin_code(self, variables: list[Variable]) -> bool:
        """A user's update rule, schedule or constraint must run on every eager step, so no plan can replace it."""
        constraints = [variable.constraint for variable in variables]
        return is_builtin(type(self)) and is_builtin_value([list(vars(self).values()), constraints])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_eager_plans"}

    def _warn_of_missing_gradients(self, variables: list[Variable], updated: list[Variable]) -> None:
        if len(updated) == len(variables):
            return
        with reads.paused():
            known = self._paths_without_gradient.union(variable.path for variable in updated)
            paths = [variable.path for variable in variables if variable.trainable and variable.path not in known]
            self._paths_without_gradient = self._paths_without_gradient.union(paths)
        if paths:
            warn(
                f"The loss gives no gradient to the trainable variables {paths}, so they will not change. If that is "
                "meant, set trainable=False on them. Otherwise, check that the loss depends on them through ops that "
                "have gradients, and not through NumPy, argmax or round."
            )

    def _take_step(self, gradients: list[Gradient], updated: list[Variable], variables: list[Variable]) -> None:
        """Apply one gradient to each of `updated`, with ops only. `variables` also has those without a gradient."""
        updates = self._unscaled(list(zip(gradients, updated)))
        if self.gradient_accumulation_steps:
            self._accumulate(updates, self.gradient_accumulation_steps)
        else:
            self._update(updates)
        if self.use_ema:
            self._update_averages(variables)
        for variable in updated:
            if variable.constraint is not None and not variable.overwrite_with_gradient:
                variable.assign(variable.constraint(variable.value))
        self._iterations.assign_add(1)

    def _loss_scale(self) -> float | Tensor | None:
        """What `scale_loss` multiplies by, if anything."""
        return self.loss_scale_factor or None

    def _unscaled(self, updates: list[Update]) -> list[Update]:
        if (scale := self._loss_scale()) is None:
            return updates
        inverse = 1 / scale
        return [(gradient if v.overwrite_with_gradient else scaled(gradient, inverse), v) for gradient, v in updates]

    def _clipped(self, gradients: list[Gradient]) -> list[Gradient]:
        if self.clipnorm:
            return [clip_by_joint_norm([gradient], self.clipnorm)[0] for gradient in gradients]
        if self.global_clipnorm:
            return clip_by_joint_norm(gradients, self.global_clipnorm)
        return clip_by_value(gradients, self.clipvalue) if self.clipvalue else gradients

    def _update(self, updates: list[Update]) -> None:
        gradients, variables = [], []
        for gradient, variable in updates:
            if variable.overwrite_with_gradient:
                variable.assign(gradient)
            else:
                gradients.append(gradient)
                variables.append(variable)
        if not variables:
            return
        learning_rate = self._rate_of_update()
        self._begin_update()
        for gradient, variable in zip(self._clipped(gradients), variables):
            rate = as_tensor(learning_rate, variable.dtype)
            if (decay := self._weight_decay_of(variable)) and self._decays(variable):
                variable.assign_sub(variable * (rate * decay))
            stays_sparse = isinstance(gradient, IndexedSlices) and self._takes_sparse()
            self.update_step(gradient if stays_sparse else as_tensor(gradient), variable, rate)

    def _accumulate(self, updates: list[Update], steps: int) -> None:
        """As in Keras, a variable that is overwritten with its gradient gets their maximum, and others their mean."""
        totals = [(self._accumulated_gradients[self._indices[variable]], variable) for _, variable in updates]
        for (gradient, variable), (total, _) in zip(updates, totals):
            if variable.overwrite_with_gradient:
                total.assign(ops.maximum(total, gradient))
            else:
                total.assign_add(gradient)

        def update() -> None:
            self._update([(total.value if v.overwrite_with_gradient else total / steps, v) for total, v in totals])
            for total, _ in totals:
                total.assign(ops.zeros_like(total))

        ops.cond((self._iterations + 1) % steps == 0, update, lambda: None)

    def _averages(self) -> dict[Variable, Variable]:
        """The moving average of each variable that has one."""
        pairs = zip(self._trainable_variables, self._model_variables_moving_average)
        return {variable: average for variable, average in pairs if average is not None}

    def _update_averages(self, variables: list[Variable]) -> None:
        count = as_tensor(self.iterations)
        averages = self._averages()
        for variable in variables:
            if (average := averages.get(variable)) is None:
                continue
            momentum = as_tensor(count > 0, variable.dtype) * self.ema_momentum  # The first update sets the average.
            average.assign(momentum * average + (1 - momentum) * variable)
            if self.ema_overwrite_frequency:
                variable.assign(ops.where((count + 1) % self.ema_overwrite_frequency == 0, average, variable))

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, replace the variables by their moving averages. `fit` ends with this."""
        if not (self.use_ema and self.built):
            return
        averages = self._averages()
        with context.untaped():
            for variable in var_list:
                if variable in averages:
                    variable.assign(ops.where(self._iterations > 0, averages[variable], variable))

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spare some variables from `weight_decay`: those listed, and those in whose `name` a pattern is found."""
        self._undecayed = set(() if var_list is None else var_list)
        self._undecayed_names = [var_names] if isinstance(var_names, str) else list(var_names or ())

    def _weight_decay_of(self, variable: Variable) -> float | None:
        return self.weight_decay

    def _decays(self, variable: Variable) -> bool:
        is_named = any(re.search(pattern, variable.name) for pattern in self._undecayed_names)
        return variable not in self._undecayed and not is_named

    # Conveniences around `apply`.

    def scale_loss(self, loss: Any) -> Any:
        """`loss` times `loss_scale_factor`, if there is one. Differentiate this before calling `apply`."""
        scale = self._loss_scale()
        return loss if scale is None else loss * scale

    def compute_gradients(
        self, loss: Any, var_list: Any, tape: GradientTape | None = None, grad_loss: Any = None
    ) -> list[tuple[Any, Variable]]:
        """Pairs of a gradient (of the scaled loss) and its variable, for `apply_gradients`.

        Args:
            loss: a function of no arguments that gives the loss, or a tensor that `tape` recorded.
            var_list: the variables, or a function that gives them once the loss has been computed.
            grad_loss: a weight for each element of the loss.
        """
        if tape is None and not callable(loss):
            raise ValueError("A loss that is a tensor needs its tape. Pass tape=, or a function that computes it.")
        tape = tape or GradientTape()
        if callable(loss):
            with contextlib.nullcontext() if tape in context.current().tapes else tape:
                if not callable(var_list):
                    var_list = list(var_list)
                    tape.watch(var_list)
                loss = loss()
        variables = list(var_list() if callable(var_list) else var_list)
        if self._loss_scale() is not None:
            grad_loss = self.scale_loss(ops.ones_like(loss) if grad_loss is None else as_tensor(grad_loss))
        return list(zip(tape.gradient(loss, variables, grad_loss), variables))

    def minimize(self, loss: Any, var_list: Any, tape: GradientTape | None = None, grad_loss: Any = None) -> None:
        """Call `compute_gradients`, and then `apply_gradients`."""
        self.apply_gradients(self.compute_gradients(loss, var_list, tape, grad_loss))

    def stateless_apply(
        self, optimizer_variables: Sequence[Any], grads: Sequence[Any], trainable_variables: Sequence[Any]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The values that a step would give the model's and the optimizer's variables, from the values given."""
        model, own = self._trainable_variables, self.variables
        if not self.built or len(trainable_variables) != len(model) or len(optimizer_variables) != len(own):
            raise ValueError(
                f"stateless_apply needs a built optimizer, and values for its {len(own)} variables and the model's "
                f"{len(model)}. Got {len(optimizer_variables)} and {len(trainable_variables)}."
            )
        with StatelessScope(zip(model + own, [*trainable_variables, *optimizer_variables])) as scope:
            self.apply(grads)
        return scope._values_of(model), scope._values_of(own)

    # The state by position, as Keras exposes it, and the config. `snapshot.py` saves the state by variable.

    @property
    def variables(self) -> list[Variable]:
        """The count of steps, the learning rate, the slots, and any variable that a subclass keeps in an attribute."""
        return self._own_variables()

    def _variables_before_build(self) -> list[Variable]:
        """Those of `variables` that a file holds if it was saved before the optimizer was built."""
        return list(self._slot_table.made_before_build.values())

    def _own_variables(self) -> list[Variable]:
        """`variables`, without those of any inner optimizers."""
        attributes = [value for value in vars(self).values() if isinstance(value, Variable | list | tuple)]
        held = [leaf for leaf in tree.flatten(attributes) if isinstance(leaf, Variable) and leaf not in self._indices]
        return list(dict.fromkeys([*self._slot_table.variables.values(), *held]))

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Assign to each of `variables`. If any of `weights` does not fit, nothing changes."""
        variables = self.variables
        if len(weights) != len(variables):
            advice = "" if self.built else " Call build(model.trainable_variables) first."
            raise ValueError(f'Optimizer "{self.name}" has {len(variables)} variables, got {len(weights)}.{advice}')
        arrays = [np.asarray(weight, variable.dtype) for weight, variable in zip(weights, variables)]
        for variable, array in zip(variables, arrays):
            if array.shape != variable.shape:
                raise ValueError(f'Optimizer variable "{variable.path}" has shape {variable.shape}, got {array.shape}.')
        for variable, array in zip(variables, arrays):
            variable.assign(array)

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        """Write `variables` to a mapping, under the keys "0", "1" and so on."""
        for index, variable in enumerate(self.variables):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        """Read what `save_own_variables` wrote. The state of another kind of optimizer is left out, with a warning."""
        count, saved_count = len(self.variables), len(store.keys())
        if count == saved_count:
            self.set_weights([store[str(index)] for index in range(count)])
            return
        advice = "" if self.built else " To keep it, call optimizer.build(model.trainable_variables) first."
        warn(f'Optimizer "{self.name}" has {count} variables, not {saved_count}, so its state was not loaded.{advice}')

    def _config_value(self, name: str) -> Any:
        if name != "learning_rate":
            return super()._config_value(name)
        rate = self._learning_rate
        return serialize_keras_object(rate) if callable(rate) else float(rate)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: CustomObjects = None) -> Any:
        """A new optimizer from what `get_config` returned."""
        with CustomObjectScope(custom_objects):
            return super().from_config(config)
