"""Scripts and notebooks as text: layouts, suppression comments and the byte filter."""
