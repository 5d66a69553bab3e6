--- Serves `workspace/applyEdit` and `editor.save`. Neovim's own handler drops a stale edit and says it was applied.
local documents = require("agentls.editor.documents")
local task = require("agentls.task")

local api = vim.api
local diff = vim.text.diff or vim.diff
local M = {}

--- `content` with LSP's edits made. Its lines end at LF, CRLF or CR, and its columns are bytes.
local function edited(content, edits)
  local starts, ends = { [0] = 0 }, {}
  local at = content:find("[\r\n]")
  while at do
    local length = content:sub(at, at + 1) == "\r\n" and 2 or 1
    ends[#starts] = at - 1
    table.insert(starts, at - 1 + length)
    at = content:find("[\r\n]", at + length)
  end
  local function offset(position)
    return math.min((starts[position.line] or #content) + position.character, ends[position.line] or #content)
  end
  local spans = {}
  for index, edit in ipairs(edits) do
    spans[index] =
      { from = offset(edit.range.start), to = offset(edit.range["end"]), new = edit.newText, index = index }
  end
  table.sort(spans, function(a, b)
    return a.from < b.from or a.from == b.from and a.index < b.index
  end)
  local pieces, done = {}, 0
  for _, span in ipairs(spans) do
    vim.list_extend(pieces, { content:sub(done + 1, span.from), span.new })
    done = span.to
  end
  return table.concat(pieces) .. content:sub(done + 1)
end

local function is_inside_character(line, index)
  local byte = line:byte(index) or 0
  return byte >= 0x80 and byte < 0xC0
end

--- Replaces only the middle that differs, so that the cursor and marks on the line stay.
local function rewrite_line(buffer, row, old, new)
  local shortest, head, tail = math.min(#old, #new), 0, 0
  while head < shortest and old:byte(head + 1) == new:byte(head + 1) do
    head = head + 1
  end
  while head > 0 and is_inside_character(old, head + 1) do
    head = head - 1
  end
  while tail < shortest - head and old:byte(-tail - 1) == new:byte(-tail - 1) do
    tail = tail + 1
  end
  while tail > 0 and is_inside_character(old, -tail) do
    tail = tail - 1
  end
  api.nvim_buf_set_text(buffer, row, head, row, #old - tail, { new:sub(head + 1, #new - tail) })
end

local function set_lines(buffer, lines)
  local old = api.nvim_buf_get_lines(buffer, 0, -1, true)
  if #lines == 0 or documents.is_empty(buffer) then
    return api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  end
  local hunks = diff(table.concat(old, "\n") .. "\n", table.concat(lines, "\n") .. "\n", { result_type = "indices" })
  for index = #hunks, 1, -1 do
    local old_start, old_count, new_start, new_count = unpack(hunks[index])
    local row, paired = old_count == 0 and old_start or old_start - 1, math.min(old_count, new_count)
    if old_count ~= new_count then
      local rest = vim.list_slice(lines, new_start + paired, new_start + new_count - 1)
      api.nvim_buf_set_lines(buffer, row + paired, row + old_count, true, rest)
    end
    for step = 0, paired - 1 do
      rewrite_line(buffer, row + step, old[old_start + step], lines[new_start + step])
    end
  end
end

local function break_undo(buffer)
  api.nvim_buf_call(buffer, function()
    vim.cmd("noautocmd let &l:undolevels = &l:undolevels")
  end)
end

--- Makes the buffer hold `content`, in one undo step of its own.
local function set_content(buffer, content)
  local options = vim.bo[buffer]
  -- As when Neovim reads a file: it is `dos` only if every line ends so.
  if options.fileformat ~= "mac" and content:find("\n") then
    local format = (content:find("^\n") or content:find("[^\r]\n")) and "unix" or "dos"
    if format ~= options.fileformat then
      options.fileformat = format
      documents.resend(buffer)
    end
  end
  local lines = vim.split(content, documents.ending(buffer), { plain = true })
  local ends_line = lines[#lines] == ""
  if ends_line then
    table.remove(lines)
  end
  break_undo(buffer)
  set_lines(buffer, lines)
  break_undo(buffer)
  if ends_line ~= options.endofline then
    options.endofline, options.modified = ends_line, true
    documents.resend(buffer)
  end
end

local function target(change)
  if not change.textDocument then
    task.fail("This editor changes text only, and does not create, rename or delete files.")
  end
  local document = documents.of_uri(change.textDocument.uri)
  if not document then
    task.fail("The buffer is no longer open.")
  elseif (change.textDocument.version or document.version) ~= document.version then
    task.fail("The buffer has changed since.")
  elseif vim.bo[document.buffer].readonly or not vim.bo[document.buffer].modifiable then
    task.fail("The buffer is read-only in the user's editor.")
  end
  return document.buffer
end

local function apply(edit)
  documents.flush()
  local changes = edit.documentChanges or {}
  for uri, edits in pairs(edit.changes or {}) do
    table.insert(changes, { textDocument = { uri = uri }, edits = edits })
  end
  local buffers = vim.tbl_map(target, changes) -- every check comes before the first change
  for index, buffer in ipairs(buffers) do
    local ok, problem = pcall(set_content, buffer, edited(documents.text(buffer), changes[index].edits))
    if not ok then
      task.fail(tostring(problem))
    end
  end
end

function M.apply(params)
  local _, failure = task.try(apply, params.edit)
  return { applied = not failure, failureReason = failure and failure.message }
end

--- Writes exactly the buffer's text: no formatter runs, and no final newline is added.
function M.save(params)
  documents.flush()
  local document = documents.of_uri(params.uri)
  if not document or not document.path or document.version ~= params.version or vim.bo[document.buffer].readonly then
    return { saved = false }
  end
  local options = vim.bo[document.buffer]
  local ignored, fixes = vim.o.eventignore, options.fixendofline
  vim.opt.eventignore:append("BufWritePre")
  options.fixendofline = false
  local saved = pcall(api.nvim_buf_call, document.buffer, function()
    -- With `!`, since the daemon has already merged in what changed on disk, and Neovim would ask about it.
    vim.cmd("silent lockmarks write! ++p")
  end)
  vim.o.eventignore, options.fixendofline = ignored, fixes
  return { saved = saved and not options.modified }
end

return M
