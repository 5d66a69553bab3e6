"""Pictures of a terminal, for the docs. They need the DejaVu fonts."""

from PIL import Image, ImageColor, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

CELL = 9, 19
MARGIN = 12
# Paper, ink, and then red, green, yellow, blue, magenta and cyan.
THEMES = {
    "dark": ["#14161b", "#e0e2ea", "#f07178", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2"],
    "light": ["#ffffff", "#24292f", "#cf222e", "#116329", "#9a6700", "#0969da", "#8250df", "#1b7c83"],
}


def render(capture, columns, theme="dark"):
    """Draws what `tmux capture-pane -e` printed."""
    paper, ink, *colours = THEMES[theme]
    faces = {(0, 0): "", (1, 0): "-Bold", (0, 1): "-Oblique", (1, 1): "-BoldOblique"}
    fonts = {key: ImageFont.truetype(f"DejaVuSansMono{face}.ttf", 15) for key, face in faces.items()}
    braille, lines = (
        ImageFont.truetype("DejaVuSans.ttf", 13),
        Text.from_ansi(capture.removesuffix("\n")).split(allow_blank=True),
    )
    image = Image.new("RGB", (columns * CELL[0] + 2 * MARGIN, len(lines) * CELL[1] + 2 * MARGIN), paper)
    draw, console = ImageDraw.Draw(image), Console()
    for row, line in enumerate(lines):
        x, y = MARGIN, MARGIN + row * CELL[1]
        for offset, character in enumerate(line.plain):
            style, width = line.get_style_at_offset(console, offset), cell_len(character) * CELL[0]
            colour, ground = _hex(style.color, colours) or ink, _hex(style.bgcolor, colours) or paper
            if style.dim:
                mixed = zip(ImageColor.getrgb(colour), ImageColor.getrgb(ground), strict=True)
                colour = tuple(round(0.6 * one + 0.4 * other) for one, other in mixed)
            colour, ground = (ground, colour) if style.reverse else (colour, ground)
            draw.rectangle((x, y, x + width, y + CELL[1] - 1), ground)
            if style.underline:
                draw.line((x, y + CELL[1] - 3, x + width, y + CELL[1] - 3), colour)
            font = braille if "⠀" <= character <= "⣿" else fonts[bool(style.bold), bool(style.italic)]
            draw.text((x, y), character, colour, font)
            x += width
    return image.quantize(256, Image.Quantize.FASTOCTREE)


def _hex(colour, palette):
    if colour is None or colour.is_default:
        return None
    return palette[colour.number - 1] if colour.number in range(1, 7) else colour.get_truecolor().hex
