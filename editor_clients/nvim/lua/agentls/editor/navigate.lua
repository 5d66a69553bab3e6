--- Serves `editor.navigate` by asking the user's language servers.
local servers = require("agentls.editor.servers")
local task = require("agentls.task")

local M = {}

local PATIENCE_MS = 8000

local function locations(result, client)
  local found = vim.tbl_map(function(location)
    return { uri = location.uri or location.targetUri, range = location.range or location.targetSelectionRange }
  end, vim.islist(result) and result or { result })
  return #found > 0 and { locations = servers.in_bytes(found, client) }
end

local function symbols(result, client, uri)
  local found = {}
  local function add(list, container)
    for _, symbol in ipairs(type(list) == "table" and list or {}) do
      local name = container .. symbol.name
      local location = symbol.location or { uri = uri, range = symbol.selectionRange }
      local top = { line = 0, character = 0 }
      table.insert(found, {
        uri = location.uri,
        range = location.range or { start = top, ["end"] = top },
        name = (vim.lsp.protocol.SymbolKind[symbol.kind] or "symbol"):lower() .. " " .. name,
      })
      add(symbol.children, name .. ".")
    end
  end
  add(result, "")
  return #found > 0 and { locations = servers.in_bytes(found, client) }
end

local function hover(result)
  local lines = vim.lsp.util.convert_input_to_markdown_lines(result.contents)
  return #lines > 0 and { text = table.concat(lines, "\n") }
end

local function rename(result, client)
  local changes = type(result.documentChanges) == "table" and result.documentChanges or {}
  for uri, edits in pairs(#changes == 0 and type(result.changes) == "table" and result.changes or {}) do
    table.insert(changes, { textDocument = { uri = uri }, edits = edits })
  end
  local found = {}
  for _, change in ipairs(changes) do
    if not change.edits then
      task.fail("This rename would also create, move or delete a file. Make it by hand.")
    end
    for _, edit in ipairs(change.edits) do
      table.insert(found, { uri = change.textDocument.uri, range = edit.range, newText = edit.newText })
    end
  end
  return #found > 0 and { edits = servers.in_bytes(found, client) }
end

local ACTIONS = {
  definition = { "textDocument/definition", locations },
  references = { "textDocument/references", locations, { context = { includeDeclaration = true } } },
  symbols = { "textDocument/documentSymbol", symbols },
  workspace_symbols = { "workspace/symbol", symbols },
  hover = { "textDocument/hover", hover },
  rename = { "textDocument/rename", rename },
}

local function request_for(params, buffer, client)
  if not buffer then
    return { query = params.query or "" }
  end
  local request = { textDocument = { uri = vim.uri_from_bufnr(buffer) }, newName = params.newName }
  if params.position then
    local row = params.position.line
    local line = vim.api.nvim_buf_get_lines(buffer, row, row + 1, false)[1] or ""
    local column = vim.str_utfindex(line, client.offset_encoding, params.position.character, false)
    request.position = { line = row, character = column }
  end
  return request
end

local function started(buffer, deadline)
  local clients = servers.attached(buffer)
  for _, client in ipairs(clients) do
    while not client.initialized and not client:is_stopped() and vim.uv.now() < deadline do
      task.sleep(servers.POLL_MS)
    end
  end
  return clients
end

function M.answer(params)
  local buffer = params.uri and (servers.buffer(params.uri) or task.fail("The editor cannot open that file."))
  local action = ACTIONS[params.action == "symbols" and not buffer and "workspace_symbols" or params.action]
  if not action then
    task.fail("This version of the Neovim plugin cannot do that.")
  end
  local method, convert, extra = unpack(action)
  local deadline = vim.uv.now() + PATIENCE_MS
  local refusal, answered = "No language server in the editor can answer that here.", false
  for _, client in ipairs(started(buffer, deadline)) do
    if client.initialized and client:supports_method(method, buffer) then
      local problem, result = task.await(function(done)
        client:request(method, vim.tbl_extend("force", request_for(params, buffer, client), extra or {}), done)
        vim.defer_fn(function()
          done({ message = "it did not answer in time" })
        end, math.max(deadline - vim.uv.now(), 0))
      end)
      local answer = result and convert(result, client, buffer and vim.uri_from_bufnr(buffer))
      if answer then
        return answer
      end
      refusal, answered = problem and client.name .. ": " .. problem.message or refusal, answered or not problem
    end
  end
  return answered and vim.empty_dict() or task.fail(refusal)
end

return M
