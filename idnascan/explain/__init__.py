"""Why a model gave its scores."""
