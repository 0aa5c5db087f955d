"""What the pictures of the docs share."""

# Middle tones, which show on white and on black.
GREY, BLUE, ORANGE = "#7d8590", "#2f81f7", "#d9730d"

BOLD, SMALL, TO_THE_LEFT = ' font-weight="bold"', ' font-size="11"', ' text-anchor="end"'


def text(x, y, words, style=""):
    return f'<text x="{x:g}" y="{y:g}"{style}>{words}</text>'


def document(title, width, height, parts):
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="13" fill="{GREY}">',
        f"<title>{title}</title>", *parts, "</svg>\n"])
