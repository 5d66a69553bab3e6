--- Tells the daemon where the user is. While they are in the chat, that is the file they came from.
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local task = require("agentls.task")
local ui = require("agentls.ui")

local api = vim.api
local M = {}

local last

local function selection(window)
  local mode = window == api.nvim_get_current_win() and vim.fn.mode() or "n"
  if not mode:find("^[vV\22]") then
    local row, column = unpack(api.nvim_win_get_cursor(window))
    local cursor = { line = row - 1, character = column }
    return { start = cursor, ["end"] = cursor }
  end
  local from, to = vim.fn.getpos("v"), vim.fn.getpos(".")
  if from[2] > to[2] or from[2] == to[2] and from[3] > to[3] then
    from, to = to, from
  end
  local line = api.nvim_buf_get_lines(0, to[2] - 1, to[2], true)[1]
  local stop = (mode == "V" or to[3] > #line) and #line or to[3] + vim.str_utf_end(line, to[3])
  return {
    start = { line = from[2] - 1, character = mode == "V" and 0 or from[3] - 1 },
    ["end"] = { line = to[2] - 1, character = stop },
  }
end

function M.report()
  local window = ui.file_window()
  vim.t.agentls_file_window = window
  local document = window and documents.of_buffer(api.nvim_win_get_buf(window))
  local focus = { uri = vim.NIL }
  if document and (api.nvim_buf_get_name(document.buffer) ~= "" or not documents.is_empty(document.buffer)) then
    focus = { uri = document.uri, selection = selection(window) }
  end
  if not vim.deep_equal(focus, last) then
    last = focus
    documents.flush()
    daemon.notify("editor.focus", focus)
  end
end

M.report_soon = task.coalesced(150, M.report)

function M.report_anew()
  last = nil
  M.report()
end

return M
