"""Builds a page as a tree, so that data can only ever be text or an attribute's value."""

from xml.etree.ElementTree import Element

from feedline.wording import harmless, shortened

_LONGEST_TEXT = 300


def tag(name: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """`name` may end in classes, as in "div.card". Text is cut short, and controls are spelt."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), f"{value:.4g}" if type(value) is float else str(value))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + as_label(child)
        elif child:
            element.text = (element.text or "") + as_label(child)
    return element


def as_label(text: str, width: int = _LONGEST_TEXT) -> str:
    return shortened(harmless(text[: width + 1]), width)


def percent(share: float) -> str:
    return f"{100 * share:.2f}%"
