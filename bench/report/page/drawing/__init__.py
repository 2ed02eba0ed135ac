"""Drawing primitives (shapes, axes, colours) and their SVG and Matplotlib renderers."""
