"""The user's `variable_groups`, as indices into a design's variables."""

from dataclasses import replace

from shortlist.design.design import Design
from shortlist.messages.errors import InputError
from shortlist.settings import COLUMN_ROLES, Settings

type Members = tuple[int, ...]


def check_variable_groups(settings: Settings) -> None:
    """Raise `InputError` if `settings.variable_groups` overlap, are partly forced in, or have an unusable member."""
    group_by_column: dict[str, str] = {}
    role_by_column = {getattr(settings, role): title for role, title in COLUMN_ROLES.items()}
    role_by_column = {column: role for column, role in role_by_column.items() if column not in settings.include}
    role_by_column |= dict.fromkeys(settings.fixed_effects, "level of a fixed effect")
    role_by_column |= dict.fromkeys(settings.words, "source of a bag of words")
    for name, columns in settings.variable_groups.items():
        for column in columns:
            if (other_name := group_by_column.setdefault(column, name)) != name:
                raise InputError(
                    f"Column '{column}' is in both '{other_name}' and '{name}', and `variable_groups` cannot overlap. "
                    "Remove it from one.",
                    code="overlapping_variable_groups",
                )
            if column in role_by_column and column not in settings.keep:
                raise InputError(
                    f"'{column}' is the {role_by_column[column]}, so it cannot be in `variable_groups`. "
                    f"Remove it from '{name}'.",
                    code="invalid_group_member",
                )
        unforced_columns = [column for column in columns if column not in (*settings.keep, *settings.exclude)]
        if unforced_columns and not set(columns).isdisjoint(settings.keep):
            raise InputError(
                f"The columns of '{name}' in `variable_groups` enter together, but `keep` has only some of them. "
                f"Force in '{unforced_columns[0]}' and any others too, or none.",
                code="partly_forced_variable_group",
            )


def find_variable_groups(design: Design) -> dict[str, Members]:
    """Return the increasing variable indices of each group in the settings of `design`, by the group's name.

    A column that was set aside is no member, and a group with fewer than two members is omitted.
    """
    indices = design.encoding.index_by_variable
    groups = {
        name: tuple(sorted(indices[column] for column in columns if column in indices))
        for name, columns in design.settings.variable_groups.items()
    }
    return {name: members for name, members in groups.items() if len(members) > 1}


def apply_variable_groups(design: Design) -> Design:
    """Return `design` with its unforced groups in its blocks, or `design` itself if it has none."""
    blocks = design.blocks
    groups = tuple(members for members in find_variable_groups(design).values() if not blocks.forced[members[0]])
    if not groups:
        return design
    return design.with_problem(replace(design.problem, blocks=replace(blocks, groups=groups)))
