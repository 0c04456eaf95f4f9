# ruff: noqa: E501
"""Other tools' names for options, and ours for each."""

import re
from difflib import get_close_matches

from dscli.cli.options import Parameter, all_parameters
from dscli.cli.registry import COMMANDS
from dscli.runtime.options import Option

# Each spelling starts with the commands that take it, unless they all do. One in brackets is for
# them alone; any other is offered elsewhere as a stage of a chain. The tests run them all.
INSTEAD = {
    "--limit --rows --nrows --n-rows --lines --max-rows --max-records --num --number --n --head --take --first --top --len": ["take,head,sample,mix --count N"],
    "--size --samples --num-samples": ["[take,head,sample,mix] --count N", "[pack] --length N", "[shuffle] --buffer N"],
    "--skip --offset --start": ["take,head --skip K"],
    "--batch-size --batchsize --bs -b": ["batch --size N", "[count,replay] --batch N"],
    "--batch": ["batch --size N"],
    "--count -n": ["[batch] --size N", "[repeat] --times N", "[diff,overlap] --limit N", "head --count N"],
    "--batched": ["[map,filter] --batch-size N"],
    "--drop-last --drop-last-batch": ["[batch,group,pack,count] --drop-remainder"],
    "--padding": ["[batch,group] --pad"],
    "--stride --shift --every": ["take,head,batch,group --step N"],
    "--cols --column --usecols --select --include --only --select-columns": ["[select] --keep F,G", "[sort,dedup,group] --by F", "--fields F,G"],
    "--drop --exclude --remove --remove-columns -x": ["select --drop F,G"],
    "-f -c -s --field --text-column --text-field --column-name": ["[select] --keep F,G", "[sort,dedup,group,count] --by F", "[join] --on F", "[tokenize,pack,resize,extract] --field F"],
    "--key --keys -k --on --by --subset --group-by --groupby -g --group --left-on --right-on -j --using": ["[sort,dedup,group,count,split,overlap] --by F", "[join] --on F"],
    "--keep": ["select --keep F,G"],
    "--rename": ["select --rename OLD=NEW"],
    "--sort --sort-by --order-by": ["sort --by F"],
    "--desc --descending -r": ["sort --reverse"],
    "--unique --distinct -u": ["dedup --by F"],
    "--where --filter --query --expr --expression --condition --if -e -w": ["filter --where EXPR", "[check] --require EXPR", "[select] --set 'F=G * 2'"],
    "--assert": ["[check] --require EXPR"],
    "--set --add --assign --compute --eval": ["select --set 'F=G * 2'"],
    "--fn --func --script --py": ["map,filter --function FILE.py:NAME"],
    "--fraction --frac --rate --ratio --percent --prob -p": ["sample --fraction 0.1", "[split] --into train=90,test=10"],
    "--test-size --train-size --val-size --test --train --val --ratios --fractions --splits --sizes --parts": ["[split] --into train=90,test=10"],
    "--stratify-by --stratify-by-column --stratified": ["[split,sample] --stratify F"],
    "--probabilities --probs --ratios --ratio --weight": ["[mix] --weights 3,1"],
    "--random-state --random-seed": ["[shuffle,sample,split,mix,replay] --seed N"],
    "--shuffle --random": ["shuffle --seed N"],
    "--buffer-size": ["[shuffle] --buffer N", "[sort] --memory 4GiB"],
    "--epochs --num-epochs": ["[repeat] --times N", "--repeat N"],
    "--left --left-join --type": ["[join] --how left"],
    "--inner": ["[join] --how inner"],
    "--max-length --max-len --seq-len --seq-length --max-seq-length --block-size --context-length": ["pack --length N"],
    "--model --model-name --pretrained": ["[tokenize] --tokenizer TOKENIZER"],
    "--width --height --shape --resolution": ["[resize] --size 224x224"],
    "--fuzzy --minhash": ["dedup --near F"],
    "--num-proc --num-workers --workers --jobs --n-jobs --parallel --cores -j": ["[map,filter] --processes N", "--threads N"],
    "--format --fmt -t": ["--to FORMAT", "--from FORMAT"],
    "--output-format --out-format --ofmt --csv --ocsv --c2j --j2c --json --ojson --jsonl --ojsonl --parquet --tsv": ["--to FORMAT"],
    "--input-format --in-format --icsv --ijson --ijsonl --itsv": ["--from FORMAT"],
    "--out --outfile --output-file --output-dir --out-dir --outdir --output-path --dest --save -O": ["--output OUTPUT"],
    "--overwrite --replace --clobber --yes -y -f": ["--force"],
    "--gzip --gz --zstd --compression --codec -z": ["--compress gzip"],
    "--num-shards --n-shards --partitions --num-files --chunks": ["--shards N"],
    "--max-shard-size --max-file-size": ["--shard-size 64MB"],
    "--rows-per-file --records-per-shard --chunk-size --chunksize": ["--shard-records N"],
    "--sep --separator --delim --fs --ifs -d -F": ["--delimiter ,"],
    "--no-headers --headerless --implicit-csv-header -H": ["--no-header"],
    "--names": ["--columns F,G"],
    "--na-values --na --null-value": ["--null NA"],
    "--dtype --dtypes --types --astype": ["--cast G=float32"],
    "--fillna --default": ["--fill G=0"],
    "--max-memory --mem --memory-limit": ["--memory 4GiB"],
    "--tmpdir --temp-dir --tmp-dir -T": ["--tmp DIR"],
    "--dry-run --dryrun": ["--explain"],
    "--silent --no-progress": ["--quiet"],
    "--resume": ["--checkpoint DIR"],
}  # fmt: skip
REMARKS = {
    "--input --in --file --files --path --data --dataset --data-files --data-dir -i": "inputs need no option, as in `dscli {} INPUT`",
    "--in-place --inplace -I": "an output cannot be an input, so write to another name and move it",
    "--recursive -R": "a folder is an input as it is, and so is a glob such as 'data/**/*.jsonl'",
    "--streaming --stream --lazy": "every input is streamed, so leave it out",
    "--verbose --debug -v": "--explain prints the steps, and DSCLI_DEBUG=1 adds a traceback to an error",
    "--pretty --indent --table --opprint": "records are printed one to a line, which jq can indent; `dscli inspect INPUT` draws the fields",
    "--version -V": "write `dscli --version`",
    "--ignore-errors --skip-errors --on-bad-lines": "`dscli check INPUT` lists the faults, and `dscli repair INPUT -o OUTPUT` copies the sound records",
}  # fmt: skip
OF_ONE_COMMAND = {
    ("sort", "-n --numeric -N"): "numbers sort as numbers already",
    ("sort", "--asc --ascending"): "the smallest come first, unless `--reverse` is given",
    ("count", "-l --lines --rows"): "records are what it counts, so leave it out",
    ("dedup", "--keep"): "the first is always kept; `dscli sort INPUT --by G --reverse then dedup --by F` keeps the largest",
    ("filter", "-v --invert --invert-match --not"): "put `not` into the expression",
    ("tokenize", "--max-length --truncate --truncation"): "`then select --set 'tokens=tokens[:512]'` cuts, and `then pack --length 512` fills rows",
    ("split", "-l -n -b --lines --size --chunks"): "to divide records among files, write `dscli concat INPUT --shard-records N -o OUTPUT`",
    ("group", "--count --sum --agg --aggregate --mean"): "`dscli count INPUT --by F` counts each group, and `dscli count INPUT --by F --sum G` adds up",
    ("inspect", "--stats --summary --full"): "`--all` gives exact counts, ranges and means",
    ("inspect", "-o --output"): "`--html PAGE` writes a page, and `--json` prints to stdout",
}  # fmt: skip
_OF_FILES = ("repair", "recover", "adopt", "index", "replay")
"""They take stored files, and no chain is offered for them."""
_GO_FIRST = ("filter", "shuffle", "dedup", "sort")
"""Whoever gives their options to another command wants them to run before it."""


def instead_of_option(flag: str, command: str) -> str:
    """The end of a message about an option that this command lacks."""
    if command not in COMMANDS:
        return ""
    own = _by_flag(all_parameters(COMMANDS[command]))
    name = flag.replace("_", "-")
    if name in own:
        return f"; write `{name}`"
    for (owner, flags), remark in OF_ONE_COMMAND.items():
        if owner == command and name in flags.split():
            return f"; {remark}"
    if flag[1:].isdigit() and "-n" in own:
        return "; write `-n N`"
    spellings = [each for flags, ours in INSTEAD.items() if name in flags.split() for each in ours]
    if found := _for_command(spellings, command, own):
        return f"; write {found}"
    for flags, remark in REMARKS.items():
        if name in flags.split():
            return f"; {remark.format(command)}"
    if name in _by_flag(all_parameters(None)):
        return f"; {command} writes no records, so it takes no output options"
    may_chain = command not in _OF_FILES and (len(name) > 2 or name == "-n")  # a letter says little
    if may_chain and (chained := _as_stage(spellings, command)):
        return f"; commands chain, as in {chained}"
    names = [each for each in (*own, "--help") if each.startswith("--")]
    nearest = sorted(get_close_matches(flag, names, cutoff=0.7)) if flag.startswith("--") else []
    return f" (Possible options: {', '.join(nearest)})" if nearest else ""


def before_a_command(word: str) -> str:
    if word in ("-v", "-V", "-version"):
        return "; write `dscli --version`"
    return "; options go after the command, and `dscli --help` lists the commands"


def parts_of(spelling: str) -> tuple[list[str], bool, str]:
    """Its commands, whether it is for them alone, and the option."""
    match = re.fullmatch(r"(?:(\[?)([a-z,]+)\]? )?(-.*)", spelling)
    assert match, spelling
    return match[2].split(",") if match[2] else [], bool(match[1]), match[3]


def _by_flag(parameters: list[Parameter]) -> dict[str, Option]:
    return {
        flag: each.option
        for each in parameters
        for name in each.option.names
        for flag in name.split("/")
    }


def _for_command(spellings: list[str], command: str, own: dict[str, Option]) -> str:
    parts = list(map(parts_of, spellings))
    named = [usage for commands, _, usage in parts if command in commands]
    shared = [usage for commands, _, usage in parts if not commands and usage.split()[0] in own]
    return " or ".join(f"`{usage}`" for usage in named[:1] or shared)


def _as_stage(spellings: list[str], command: str) -> str:
    for commands, is_private, usage in map(parts_of, spellings):
        if commands and not is_private:
            other = commands[0]
            if COMMANDS[other].writes and (other in _GO_FIRST or not COMMANDS[command].writes):
                return f"`dscli {other} INPUT {usage} then {command} ...`"
            if COMMANDS[command].writes:
                return f"`dscli {command} ... then {other} {usage}`"
    return ""
