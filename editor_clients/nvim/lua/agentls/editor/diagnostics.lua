--- Serves `editor.diagnostics`. vim.diagnostic does not say which text a diagnostic is about, so that is noted here.
local documents = require("agentls.editor.documents")
local servers = require("agentls.editor.servers")
local task = require("agentls.task")

local api = vim.api
local M = {}

local PUBLISH, PULL = "textDocument/publishDiagnostics", "textDocument/diagnostic"

--- By buffer, the namespaces that have reported since it last changed. No entry: no change has been seen.
local fresh = {} ---@type table<integer, table<integer, boolean>>
--- By client id: true once it has published, false if it let a wait run out without ever doing so.
local publishes = {} ---@type table<integer, boolean>
local watched = {} ---@type table<integer, boolean>

local function is_of_a_server(namespace)
  return vim.diagnostic.get_namespace(namespace).name:find("^n?vim%.lsp%.") ~= nil
end

local function is_fresh(buffer, namespace)
  return not fresh[buffer] or fresh[buffer][namespace]
end

function M.outdate(buffer)
  fresh[buffer] = {}
end

--- Called on DiagnosticChanged, for linters, which have no versions to go by.
function M.reported(buffer, diagnostics)
  local namespace = diagnostics[1] and diagnostics[1].namespace
  if fresh[buffer] and namespace and not is_of_a_server(namespace) then
    fresh[buffer][namespace] = true
  end
end

--- Notes which version each of a server's reports is for. The reports go on to whoever handled them before.
function M.watch(client)
  if watched[client.id] then
    return
  end
  watched[client.id] = true
  local handler = client.handlers[PUBLISH]
  local function noting(problem, report, ...)
    publishes[client.id] = true
    local buffer = vim.uri_to_bufnr(report.uri)
    if fresh[buffer] then
      local current = type(report.version) ~= "number" or report.version == vim.lsp.util.buf_versions[buffer]
      fresh[buffer][vim.lsp.diagnostic.get_namespace(client.id)] = current
    end
    return (handler or vim.lsp.handlers[PUBLISH])(problem, report, ...)
  end
  client.handlers = vim.tbl_extend("force", client.handlers, { [PUBLISH] = noting })
end

local function item(uri, range, diagnostic)
  local source = type(diagnostic.source) == "string" and diagnostic.source or nil
  local severity = type(diagnostic.severity) == "number" and diagnostic.severity or 1
  local message = type(diagnostic.message) == "table" and diagnostic.message.value or diagnostic.message
  return { uri = uri, range = range, severity = severity, message = message, source = source }
end

local function uri_of(buffer)
  local document = documents.of_buffer(buffer)
  return document and document.uri or vim.uri_from_bufnr(buffer)
end

local function stored(buffer, wanted)
  local items = {}
  for _, found in ipairs(vim.diagnostic.get(buffer)) do
    if api.nvim_buf_is_valid(found.bufnr) and found.source ~= "agentls" and wanted(found) then
      local range = {
        start = { line = math.max(found.lnum, 0), character = math.max(found.col, 0) },
        ["end"] = { line = math.max(found.end_lnum, 0), character = math.max(found.end_col, 0) },
      }
      table.insert(items, item(uri_of(found.bufnr), range, found))
    end
  end
  return items
end

--- Asks a server itself: Neovim pulls for visible buffers only. `pulls[client.id]` holds the request's id, then its items.
local function pull(client, buffer, pulls)
  local uri, pulled = vim.uri_from_bufnr(buffer), {}
  pulls[client.id] = pulled
  -- With no buffer named, the changes of all buffers go out first.
  pulled.id = select(
    2,
    client:request(PULL, { textDocument = { uri = uri } }, function(problem, report)
      if problem or not report then
        return
      end
      local located = vim.tbl_map(function(found)
        return vim.tbl_extend("force", found, { uri = uri })
      end, report.items or {})
      pulled.items = vim.tbl_map(function(found)
        return item(uri, found.range, found)
      end, servers.in_bytes(located, client))
    end)
  )
end

--- A busy server drops a request, and Neovim cancels ours when it pulls for itself.
local function is_lost(pulled, client)
  return not pulled.items and (client.requests[pulled.id or false] or {}).type ~= "pending"
end

--- The servers whose word on the buffer is still to come.
local function awaited(buffer, pulls)
  return vim.tbl_filter(function(client)
    M.watch(client)
    if not client.initialized then
      return true
    elseif client:supports_method(PULL, buffer) then
      if not pulls[client.id] or is_lost(pulls[client.id], client) then
        pull(client, buffer, pulls)
      end
      return not pulls[client.id].items
    end
    return publishes[client.id] ~= false and not is_fresh(buffer, vim.lsp.diagnostic.get_namespace(client.id))
  end, servers.attached(buffer))
end

local function of_buffer(buffer, params)
  local deadline, pulls = vim.uv.now() + (params.waitMs or 0), {}
  local late = awaited(buffer, pulls)
  while #late > 0 and vim.uv.now() < deadline do
    task.sleep(servers.POLL_MS)
    if not api.nvim_buf_is_loaded(buffer) then
      return { items = {}, pending = true }
    end
    late = awaited(buffer, pulls)
  end
  for _, client in ipairs(late) do
    if client.initialized and (params.waitMs or 0) > 0 then
      publishes[client.id] = publishes[client.id] or false -- a completion server, say: do not wait for it again
    end
  end
  documents.flush()
  local document = documents.of_buffer(buffer)
  if params.version and document and document.version ~= params.version then
    return { items = {}, pending = true }
  end
  local pushed = {}
  for _, client in ipairs(servers.attached(buffer)) do
    pushed[vim.lsp.diagnostic.get_namespace(client.id)] = true
  end
  local items = stored(buffer, function(found)
    return is_fresh(buffer, found.namespace) and (pushed[found.namespace] or not is_of_a_server(found.namespace))
  end)
  for _, pulled in pairs(pulls) do
    vim.list_extend(items, pulled.items or {})
  end
  local checked = #items > 0
    or vim.iter(servers.attached(buffer)):any(function(client)
      return publishes[client.id] ~= false
    end)
  return { items = items, pending = #late > 0, unserved = not checked or nil }
end

function M.answer(params)
  if not params.uri then
    return { items = stored(nil, function()
      return true
    end) }
  end
  local buffer = servers.buffer(params.uri)
  return buffer and of_buffer(buffer, params) or { items = {} }
end

return M
