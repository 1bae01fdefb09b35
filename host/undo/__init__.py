"""Copies of the files that calls replace or delete, and putting them back.

Nothing here runs git or obeys a repository's configuration. Files are kept as the bytes they are.
"""
