--- A buffer, or a range of it, as an attachment and as the text that stands for it in a prompt.
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local text = require("agentls.text")

local M = {}

---@param range? [integer, integer]
---@return table the protocol's Attachment
function M.of_buffer(buffer, range)
  local path = documents.path_of(buffer)
  if path then
    path = text.relative(path, sessions.workspace())
    return { type = "file", path = path, startLine = range and range[1], endLine = range and range[2] }
  end
  -- A terminal, a help page: the daemon cannot read it, so the text itself goes.
  local name = vim.api.nvim_buf_get_name(buffer)
  local lines = vim.api.nvim_buf_get_lines(buffer, range and range[1] - 1 or 0, range and range[2] or -1, false)
  local label = name ~= "" and vim.fs.basename(name) or "buffer"
  return { type = "text", path = text.to_utf8(label), text = text.to_utf8(table.concat(lines, "\n")) }
end

--- A mention of the file, or the text in a code fence. It waits for the daemon.
function M.as_text(attachment)
  if attachment.type == "text" then
    return "```\n" .. attachment.text .. "\n```\n"
  end
  local path, first, last = attachment.path, attachment.startLine, attachment.endLine
  local params = { workspace = sessions.workspace(), path = path, startLine = first, endLine = last }
  local mention = daemon.state ~= "off" and task.try(daemon.call, "mention.format", params)
  -- A prompt that comes back because no daemon answers must still say which lines it was about.
  return mention and mention.text
    or ("@%s%s%s"):format(path, first and ":" .. first or "", last ~= first and "-" .. last or "")
end

return M
