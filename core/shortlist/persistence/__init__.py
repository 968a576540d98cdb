"""The versioned JSON formats (recipe.json, model.json and result.json) and their migrations.

Every stored key is a string literal or a documented setting name, so renaming an attribute cannot change a format.
"""
