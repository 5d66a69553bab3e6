--- `@path`, `@path:10-20` and `@"a path"` in a prompt, which attach files to it.
local documents = require("agentls.editor.documents")
local sessions = require("agentls.sessions")
local text = require("agentls.text")

local M = {}

local function exists(path)
  if path:find("^untitled:%d+$") then
    return documents.buffer_of(path) ~= nil
  end
  path = vim.fs.normalize(path, { expand_env = false })
  path = vim.startswith(path, "/") and path or sessions.workspace() .. "/" .. path
  local stat = vim.uv.fs_stat(path)
  return stat and stat.type == "file" or not stat and documents.buffer_of(path) ~= nil
end

--- The longest start of `word` that is a file: "@a.py," and "(@a.py)" mention a.py.
local function file_in(word)
  while word ~= "" do
    local path, first, last = word:match("^(.+):(%d+)%-?(%d*)$")
    if exists(word) then
      return word, #word
    elseif path and exists(path) then
      return path, #word, tonumber(first), tonumber(last)
    end
    word = word:match("^(.*)%p$") or ""
  end
end

local function mention_at(line, at)
  local quoted, rest = line:match('^@"([^"]+)"()', at)
  local path, length, first, last
  if quoted then
    local range = line:match("^:%d+%-?%d*", rest) or ""
    path, length, first, last = file_in(quoted .. range)
    length = length and length + 2
  else
    path, length, first, last = file_in(line:match("^@(%S*)", at):sub(1, 1024))
  end
  if path then
    first = first and math.max(first, 1)
    path = vim.startswith(path, "~") and vim.fs.normalize(path, { expand_env = false }) or path
    local attachment =
      { type = "file", path = path, startLine = first, endLine = first and math.max(last or first, first) }
    return { from = at - 1, to = at + length, attachment = attachment }
  end
end

--- The mentions of files that exist. Any other `@word`, such as a decorator or an address, is only text.
---@return { from: integer, to: integer, attachment: table }[]
function M.find(line)
  local found = {}
  for at in line:gmatch("()@") do
    if at == 1 or line:sub(at - 1, at - 1):find("[%s(]") then
      found[#found + 1] = mention_at(line, at)
    end
  end
  return found
end

function M.attachments(content)
  local attachments, seen = {}, {}
  for _, mention in ipairs(M.find(content)) do
    local name = content:sub(mention.from + 1, mention.to)
    attachments[#attachments + 1] = not seen[name] and mention.attachment or nil
    seen[name] = true
  end
  return attachments
end

function M.format(path)
  return path:find("%s") and '@"' .. path .. '"' or "@" .. path
end

--- A buffer, or a range of it: as an attachment, and as the text that stands for it in a prompt.
---@param range? [integer, integer]
---@return table attachment, string text
function M.of_buffer(buffer, range)
  documents.track(buffer)
  local name, document = vim.api.nvim_buf_get_name(buffer), documents.of_buffer(buffer)
  if vim.bo[buffer].buftype == "" and (document or name ~= "" and exists(name)) then
    local path = name == "" and document.uri or text.relative(vim.fn.resolve(name), sessions.workspace())
    local lines = range and (range[1] == range[2] and ":%d" or ":%d-%d"):format(range[1], range[2]) or ""
    return { type = "file", path = path, startLine = range and range[1], endLine = range and range[2] },
      M.format(path) .. lines
  end
  -- A terminal, a help page: the daemon cannot read it, so the text itself goes.
  local lines = vim.api.nvim_buf_get_lines(buffer, range and range[1] - 1 or 0, range and range[2] or -1, false)
  local content = text.to_utf8(table.concat(lines, "\n"))
  local label = name ~= "" and vim.fs.basename(name) or "buffer"
  return { type = "text", path = label, text = content }, "```\n" .. content .. "\n```\n"
end

return M
