"""Reading a shell script that starts vLLM as a recipe. No command of the script is ever run.

`syntax` parses it, `shell` follows its statements, `programs` finds vLLM behind its wrappers, and `importer`
writes the recipe. A value that cannot be known without running something is one of the `blanks`.
"""
