"""What the editor has said that it understands."""

from lsprotocol import types


def hover_format(client: types.ClientCapabilities) -> types.MarkupKind:
    hover = client.text_document and client.text_document.hover
    return hover.content_format[0] if hover and hover.content_format else types.MarkupKind.PlainText


def refreshes_lenses(client: types.ClientCapabilities) -> bool:
    lenses = client.workspace and client.workspace.code_lens
    return bool(lenses and lenses.refresh_support)


def shows_disabled_actions(client: types.ClientCapabilities) -> bool:
    actions = client.text_document and client.text_document.code_action
    return bool(actions and actions.disabled_support)


def takes_versioned_edits(client: types.ClientCapabilities) -> bool:
    edits = client.workspace and client.workspace.workspace_edit
    return bool(edits and edits.document_changes)
