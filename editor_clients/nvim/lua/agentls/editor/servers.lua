--- The user's own language servers, as `editor.diagnostics` and `editor.navigate` use them.
local documents = require("agentls.editor.documents")
local task = require("agentls.task")

local api = vim.api
local M = {}

M.POLL_MS = 15

local borrowed = {} ---@type table<integer, true> the buffers that were loaded only for their servers

--- Keeps those buffers equal to their files. A server believes an open buffer over the disk.
function M.reload_borrowed()
  for buffer in pairs(borrowed) do
    if not api.nvim_buf_is_loaded(buffer) or vim.bo[buffer].buflisted or vim.bo[buffer].modified then
      borrowed[buffer] = nil
    elseif vim.uv.fs_stat(api.nvim_buf_get_name(buffer)) then
      vim.bo[buffer].autoread = true
      pcall(vim.cmd, "silent! checktime " .. buffer)
    else
      pcall(api.nvim_buf_delete, buffer, {})
    end
  end
end

--- The buffer for a URI. A file that is not open is loaded, unlisted, so that its language server starts on it.
---@return integer?
function M.buffer(uri)
  M.reload_borrowed()
  local document = documents.of_uri(uri)
  if document then
    return document.buffer
  end
  local path = vim.startswith(uri, "file:") and vim.uri_to_fname(uri)
  if not path or vim.fn.filereadable(path) == 0 then
    return nil
  end
  local buffer = vim.fn.bufadd(path)
  local messages = vim.o.shortmess
  vim.opt.shortmess:append("A") -- never stop the user with a question about a swap file
  if not api.nvim_buf_is_loaded(buffer) then
    pcall(vim.cmd, ("silent call bufload(%d)"):format(buffer))
  end
  vim.o.shortmess = messages
  borrowed[buffer] = true
  M.reload_borrowed()
  task.sleep(0) -- servers are started from scheduled callbacks
  return api.nvim_buf_is_loaded(buffer) and buffer or nil
end

--- Those that are still starting included.
---@param buffer? integer nil for all
function M.attached(buffer)
  return vim.tbl_filter(function(client)
    return client.name ~= "agentls"
  end, vim.lsp.get_clients({ bufnr = buffer, _uninitialized = true }))
end

--- A server's locations, or its text edits, with their columns in bytes.
---@param located { uri: string, range: table }[]
function M.in_bytes(located, client)
  return vim.tbl_map(function(item)
    local range = {
      start = { line = item.lnum - 1, character = item.col - 1 },
      ["end"] = { line = item.end_lnum - 1, character = item.end_col - 1 },
    }
    return vim.tbl_extend("force", item.user_data, { range = range })
  end, vim.lsp.util.locations_to_items(located, client.offset_encoding))
end

return M
