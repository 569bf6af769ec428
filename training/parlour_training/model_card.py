"""A checkpoint's model card (README.md) and its table of held-out scores."""

import json
import os

from parlour_games.provenance import describe_provenance
from parlour_games.rewards import REWARDS, get_reward_title
from parlour_games.serial import Json
from parlour_training.judge import describe_judge
from parlour_training.lineage import LINEAGE_FILE

MODEL_CARD_FILE = "README.md"


def format_estimate(estimate: Json) -> str:
    """Format an estimate as "mean (lower to upper)"."""
    if estimate["mean"] is None:
        return "none"
    return f"{estimate['mean']:z.3f}" + (" ({:z.3f} to {:z.3f})".format(*estimate["ci"]) if estimate["ci"] else "")


def build_score_table(lineage: Json) -> tuple[list[str], dict[str, list[str]]]:
    """Return the column titles and each held-out score's cells. After a warm start, GRPO's gain has its own column."""
    overall, grpo_only = lineage["held_out"], lineage.get("grpo_alone")
    start_title = "Start" if "start" in lineage else "Base"
    columns = {start_title: (overall, "before"), "Checkpoint": (overall, "after"), "Gain": (overall, "gain")}
    if grpo_only:
        title = "After SFT" if "supervised" in lineage["recipe"] else "After the warm start"
        columns |= {title: (grpo_only, "before"), "Gain from GRPO": (grpo_only, "gain")}
    return list(columns), {
        name: [format_estimate(scores[name][key]) if name in scores else "none" for scores, key in columns.values()]
        for name in overall
    }


def describe_stages(lineage: Json) -> str:
    """Return a phrase such as "20 steps of imitating strong, then 50 steps of GRPO"."""
    recipe, phrases = lineage["recipe"], []
    for name in "warm_start", "supervised", "grpo":
        if stage := recipe.get(name):
            step_count = lineage.get("steps", {}).get(name, stage["steps"])
            method = "GRPO in self-play" if recipe["task"].get("self_play") else "GRPO"
            if stage.get("collection"):
                method = f"imitating the collection {stage['collection']}"
            elif teacher := stage.get("teacher"):
                method = f"imitating {teacher['adapter'] or teacher['model']}"
            phrases += [f"{step_count:,} step{'s' * (step_count != 1)} of {method}"] if step_count else []
    return ", then ".join(phrases) + (f", starting from {recipe['start']}" if "start" in recipe else "")


def render_model_card(lineage: Json, merged_dtype: str = "") -> str:
    """Return the card of the adapter or, if `merged_dtype` is given, of the merged model with weights of that type."""
    recipe, base, (columns, cells) = lineage["recipe"], lineage["base"], build_score_table(lineage)
    rows = [["Score", *columns], ["---"] * (len(columns) + 1)]
    scored_names = {*REWARDS, *recipe["reward"], lineage["metric"]}
    rows += [[get_reward_title(name), *score_cells] for name, score_cells in cells.items() if name in scored_names]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    metadata = {} if os.path.isabs(base) else {"base_model": base}  # The hub rejects a local path.
    metadata |= {"library_name": "transformers" if merged_dtype else "peft", "pipeline_tag": "text-generation"}
    metadata |= {"tags": ["lora", "grpo", "parlour"]}
    front_matter = "".join(f"{key}: {json.dumps(value)}\n" for key, value in metadata.items())
    if merged_dtype:
        subject, loader = f"{base} with a merged LoRA adapter", "transformers.AutoModelForCausalLM.from_pretrained"
        merge_note = f" They were measured on the adapter, before it was merged and stored as {merged_dtype}."
    else:
        subject, loader, merge_note = f"A LoRA adapter for {base}", "peft.PeftModel.from_pretrained", ""
    libraries = "".join(f", {name} {version}" for name, version in lineage["versions"].items())
    return f"""---
{front_matter}---
# {lineage["recipe_name"]}, seed {lineage["seed"]}

{subject}, trained by Parlour with {describe_stages(lineage)}.
{recipe["about"]}

## Held-out scores

Means with 95% intervals, on the same deals for both. They describe this one seed.{merge_note}

{table}
{describe_judge(recipe.get("judge"))}## Use

Load it with `{loader}`, or serve it with vLLM.
The scores hold for the prompts and the grammar of the agent in `{LINEAGE_FILE}`, which also has the whole recipe.
It was trained for a game in which bluffing is legal play, and is not meant for any other use.
The base model's licence applies.

## Provenance

- Base model's revision: {lineage["base_revision"] or "unrecorded"}
- Software: {describe_provenance(lineage.get("provenance"))}{libraries}
- Adapter's SHA-256: {lineage["sha256"]}
"""
