"""The rows of the user's variable groups in an effect table."""

import numpy as np
import pandas as pd


def insert_group_rows(frame: pd.DataFrame, groups: pd.DataFrame, test_fields: list[str]) -> pd.DataFrame:
    """Return the effect rows `frame` with the members of each of `groups` together, under a row for their joint test.

    `groups` has the `members` by name. A group takes the position of its first member. The `test_fields`, which its
    members share, move to its row.
    """
    frame = frame.assign(position=np.arange(len(frame)))
    group_rows = []
    for name, members in groups["members"].items():
        is_member = frame["variable"].isin(members)
        if is_member.any():
            first_row = frame[is_member].head(1)
            label = f"joint test of {len(members):,} variables"
            group_rows.append(first_row[[*test_fields, "position"]].assign(variable=f"{name} (group)", contrast=label))
            frame.loc[is_member, test_fields] = np.nan
            frame.loc[is_member, "position"] = first_row["position"].item()
    rows = pd.concat([*group_rows, frame])
    return rows.sort_values("position", kind="stable", ignore_index=True)[frame.columns.drop("position")]
