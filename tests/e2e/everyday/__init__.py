"""What the tests of docs/recipes.md share."""
