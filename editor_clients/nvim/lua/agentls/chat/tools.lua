--- How a tool call looks in the chat: one line that says what it is and how it went, over a fold with the rest.
local Block = require("agentls.chat.block")
local sessions = require("agentls.sessions")
local text = require("agentls.text")

local M = {}

local LIVE_LINES = 10
local OPEN_DIFF_ROWS = 40
local TITLE_WIDTH = 200
local SOURCE_TITLE_WIDTH = 40
local MARKS = {
  streaming = { "◌ ", "AgentlsMuted" },
  pending = { "○ ", "AgentlsMuted" },
  running = { "● ", "AgentlsRunning" },
  waiting = { "? ", "AgentlsAsk" },
  completed = { "✓ ", "AgentlsSuccess" },
  failed = { "✗ ", "AgentlsError" },
}
--- The arguments that are worth reading, for the tools whose title does not say it all.
local SOURCES = { shell = "command", cell = "code" }
local BUILT_IN = {}
for name in
  ("read edit write apply_patch grep glob job diagnostics navigate question todo fetch skill delegate"):gmatch("%S+")
do
  BUILT_IN[name] = true
end

--- "name: value" for each argument.
local function arguments_of(part)
  local lines = {}
  for name, value in vim.spairs(part.input or {}) do
    table.insert(lines, name .. ": " .. (type(value) == "string" and value or vim.json.encode(value)))
  end
  return lines
end

local function title_of(part, workspace)
  if part.children then
    return text.count(#part.children, "task") -- each has a line of its own
  elseif not part.title and not BUILT_IN[part.name] then
    return text.brief(table.concat(arguments_of(part), ", "), SOURCE_TITLE_WIDTH)
  end
  local head = part.streamed and part.streamed.head or ""
  local title = part.title or head:match('"path"%s*:%s*"([^"\\]*)"') or ""
  return text.brief(text.relative(title, workspace), SOURCES[part.name] and SOURCE_TITLE_WIDTH or TITLE_WIDTH)
end

--- The filetype of what a call runs. Any other call is shown by its arguments.
function M.language(part)
  local language = part.name == "cell" and tostring((part.input or {}).language or "python"):lower()
  return language or part.name == "shell" and "sh" or "json"
end

--- "+3 -1" for the rows of some diffs.
function M.diff_summary(rows)
  local counts = { ["+"] = 0, ["-"] = 0 }
  for _, row in ipairs(rows) do
    counts[row[1]] = counts[row[1]] and counts[row[1]] + 1
  end
  return { { " +" .. counts["+"], "AgentlsAdded" }, { " -" .. counts["-"], "AgentlsRemoved" } }
end

--- Adds diffs to a block, naming each file if there are several. Returns all their rows.
function M.add_diffs(block, diffs, workspace, more)
  local all = {}
  for _, file in ipairs(diffs) do
    local rows = Block.diff_rows(file.diff)
    if #diffs > 1 or file.status == "deleted" or #rows == 0 then
      local status = file.status ~= "modified" and " (" .. file.status .. ")" or ""
      local name = { "  " .. text.relative(file.path, workspace), "AgentlsPath" }
      block:add({ name, { status, "AgentlsMuted" } }, { path = file.path })
    end
    block:diff(file.path, rows, more or { name = "diff", text = file.diff, filetype = "diff" })
    vim.list_extend(all, rows)
  end
  return all
end

local function add_input(block, part)
  local input = part.input or {}
  local source = input[SOURCES[part.name] or false]
  if type(source) == "string" then
    if part.name == "cell" or source:find("\n") or #source > SOURCE_TITLE_WIDTH then
      local language = M.language(part)
      block:body(
        text.lines(source),
        { language = language, more = { name = part.name, text = source, filetype = language } }
      )
    end
  elseif part.rawInput or not BUILT_IN[part.name] and next(input) then
    local all = table.concat(vim.list_extend({ part.rawInput }, arguments_of(part)), "\n")
    block:body(text.lines(all), { group = "AgentlsArgument", more = { name = "input", text = all } })
  end
end

local function add_output(block, part, output)
  local blob = part.details and part.details.fullOutput
  local more = { name = "output", blob = blob, text = part.output }
  block:body(output, { group = "AgentlsOutput", more = more })
  if blob then
    block:add({ { "  … the whole output (<CR>)", "AgentlsMuted" } }, more)
  end
end

local function note(part, output)
  if part.status == "streaming" and part.streamed and part.streamed.bytes > 400 then
    return { " · " .. text.amount(part.streamed.bytes) .. "B", "AgentlsMuted" }
  elseif part.input and (part.input.background == true or part.input.wait == false) then
    return { " · in the background", "AgentlsMuted" }
  elseif part.children then
    return { "" }
  end
  return { #output > 1 and " · " .. text.count(#output, "line") or "", "AgentlsMuted" }
end

local function target_of(part, diffs)
  local input = part.input or {}
  if diffs[1] then
    local changed = vim.iter(Block.diff_rows(diffs[1].diff)):find(function(row)
      return row[1] ~= " "
    end)
    return { path = diffs[1].path, line = changed and changed[3] }
  elseif part.name == "read" and type(input.path) == "string" then
    return { path = input.path, line = tonumber(input.offset) }
  end
end

local function call_block(part, workspace)
  local details = part.details or {}
  local diffs, output = details.diffs or {}, part.output and text.terminal_lines(part.output) or {}
  local block = Block.new(part.id, { tight = true, fold = part.name == "question" and "open" or "closed" })
  local failed = (details.exitCode or 0) ~= 0
  local header = {
    failed and MARKS.failed or MARKS[part.status] or MARKS.pending,
    { part.name, "AgentlsTool" },
    { failed and (" (exit %d)"):format(details.exitCode) or "", "AgentlsError" }, -- a closed fold cuts its line's end
    { " " .. title_of(part, workspace) },
  }
  if diffs[1] then
    local rows = vim.iter(diffs):fold({}, function(all, file)
      return vim.list_extend(all, Block.diff_rows(file.diff))
    end)
    vim.list_extend(header, M.diff_summary(rows))
    block.fold = #rows <= OPEN_DIFF_ROWS and "open" or "closed"
  else
    table.insert(header, note(part, output))
  end
  block:add(header, target_of(part, diffs))
  add_input(block, part)
  M.add_diffs(block, diffs, workspace)
  if part.live then
    local lines = text.terminal_lines(part.live)
    block:body(
      vim.tbl_map(function(line)
        return text.tail(line, 400)
      end, vim.list_slice(lines, math.max(#lines - LIVE_LINES + 1, 1))),
      { group = "AgentlsOutput" }
    )
    block.fold = "open"
  elseif diffs[1] then
    -- The first line only repeats the diff; diagnostics and warnings follow it.
    add_output(block, part, vim.list_slice(output, #diffs + 1))
  elseif part.output and part.output ~= "" then
    add_output(block, part, output)
  end
  return block
end

--- The call, and below its fold what must not be hidden: its error and its images.
---@return agentls.Block[]
function M.blocks(part, workspace)
  local after = Block.new(part.id .. ":after", { tight = true })
  if part.error then
    local lines = text.lines(part.error.message)
    local group = (part.error.type == "aborted" or part.error.type == "permission.rejected") and "AgentlsMuted"
      or "AgentlsError"
    after:body({ lines[1] .. (#lines > 1 and " …" or "") }, { group = group })
    after.target = { name = "error", text = part.error.message }
  end
  for _, image in ipairs(part.details and part.details.images or {}) do
    after:add({ { "  ▣ " .. image.name, "AgentlsPath" }, { " (<CR> opens it)", "AgentlsMuted" } }, image)
  end
  return { call_block(part, workspace), #after.lines > 0 and after or nil }
end

--- What a session is doing, in a few words.
local function activity(session)
  local message = session.messages[#session.messages]
  local part = message and message.parts and message.parts[#message.parts]
  if part and part.type == "tool" then
    return vim.trim(part.name .. " " .. title_of(part, session.info.workspace))
  end
  return part and part.type == "text" and "answering" or "thinking"
end

--- A line for each child that the call started. They change with the children, not with the call.
function M.children(part)
  local block = Block.new(part.id .. ":children", { tight = true })
  for _, id in ipairs(part.children) do
    local info, session = sessions.lookup(id)
    local mark, remark = MARKS.pending, nil
    if info and info.status ~= "idle" then
      mark, remark = MARKS[info.status] or MARKS.running, session and activity(session)
    elseif info and info.outcome == "completed" then
      mark = MARKS.completed
    elseif info and info.outcome then
      mark, remark = MARKS.failed, info.error and info.error.message or info.outcome
    end
    local title = text.brief(info and info.title or "…", 60)
    block:add(
      { { "  " }, mark, { title }, { remark and " · " .. text.brief(remark, 60) or "", "AgentlsMuted" } },
      { session = id }
    )
  end
  return block
end

return M
