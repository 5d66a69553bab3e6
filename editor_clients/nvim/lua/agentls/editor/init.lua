--- What Neovim does for the daemon: it shares its buffers, takes edits, and lends its language servers.
local daemon = require("agentls.daemon")
local diagnostics = require("agentls.editor.diagnostics")
local documents = require("agentls.editor.documents")
local edits = require("agentls.editor.edits")
local focus = require("agentls.editor.focus")
local servers = require("agentls.editor.servers")
local signal = require("agentls.signal")

local M = {}

function M.start()
  daemon.serve("workspace/applyEdit", edits.apply)
  daemon.serve("editor.save", edits.save)
  daemon.serve("editor.diagnostics", diagnostics.answer)
  daemon.serve("editor.navigate", require("agentls.editor.navigate").answer)
  signal.on("sending", documents.flush)
  signal.on("buffer_changed", diagnostics.outdate)
  signal.on("connected", function()
    documents.open_all()
    focus.report_anew()
  end)
  vim.iter(servers.attached()):each(diagnostics.watch)

  local group = vim.api.nvim_create_augroup("agentls.editor", {})
  local function on(events, callback, pattern)
    vim.api.nvim_create_autocmd(events, {
      group = group,
      pattern = pattern,
      callback = function(event)
        callback(event.buf, event)
      end,
    })
  end
  on({ "BufReadPost", "BufNewFile" }, function(buffer)
    diagnostics.outdate(buffer)
    documents.reopen(buffer)
  end)
  -- Scheduled: a new buffer gets its text and its 'buftype' after these.
  on({ "BufAdd", "BufEnter", "BufFilePost", "BufDelete" }, vim.schedule_wrap(documents.track))
  on("BufWritePost", function(buffer, event)
    documents.written(buffer, event.match)
  end)
  on("OptionSet", function()
    local buffer = vim.api.nvim_get_current_buf()
    documents.track(buffer)
    documents.resend(buffer)
  end, { "fileformat", "endofline", "buftype", "binary" })
  on({ "CursorMoved", "BufEnter", "ModeChanged" }, focus.report_soon)
  on("DiagnosticChanged", function(buffer, event)
    diagnostics.reported(buffer, vim.tbl_get(event, "data", "diagnostics") or {})
  end)
  on("LspAttach", function(_, event)
    diagnostics.watch(vim.lsp.get_client_by_id(event.data.client_id))
  end)
end

return M
