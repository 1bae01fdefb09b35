"""A sentence for each code of evidence that only command lines give."""

SENTENCES = {
    "modifies": "{source} changes local files or state",
    "could_write": "{source} could write {resource}, which is run later",
    "destroys": "{source} deletes, overwrites or stops something",
    "destroying_word": "{source} is given a word that usually means deleting",
    "acting_word": "the words of {source} say that it deploys, publishes or installs",
    "unknown_program": "runs a program that nobody has described",
    "unknown_usage": "{source} is used in a way that nobody has described",
    "runs_script": "{source} runs a script or a tool by its path",
    "outside_script": "{source} runs a script that is not known to be in the project",
    "fresh_script": "{source} runs a file that the same command writes or downloads",
    "inline_code": "{source} runs code whose effect cannot be read from its text",
    "piped_code": "{source} runs whatever arrives on its input",
    "computed_command": "{source} runs something that is known only at run time",
    "loads_code": "{source} makes programs load other code",
    "changes_programs": "{source} changes where programs or their settings are found",
}
