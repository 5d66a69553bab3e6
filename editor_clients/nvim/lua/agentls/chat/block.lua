--- A few lines of the chat with their highlights, their fold and what <CR> does on each.
local syntax = require("agentls.chat.syntax")
local text = require("agentls.text")

---@class agentls.Block
---@field key string the same from frame to frame
---@field lines string[]
---@field spans table<integer, table[]> by line: { first column, end column, group, conceal }
---@field fills table<integer, string> by line: the group of its background
---@field targets table<integer, table> by line
---@field target? table for the lines that have none of their own
---@field fold? "open"|"closed" how it starts out
---@field tight? boolean no blank line parts it from a neighbour that is also tight
---@field continues? boolean no blank line comes before it
local Block = {}
Block.__index = Block

local INDENT = "  "
local MAX_LINES = 300
local MAX_LINE = 2000

function Block.new(key, fields)
  local block = { key = key, lines = {}, spans = {}, fills = {}, targets = {}, sources = {} }
  return setmetatable(vim.tbl_extend("force", block, fields or {}), Block)
end

--- Adds a line made of { text, group } chunks.
function Block:add(chunks, target, fill)
  local row, line, spans = #self.lines + 1, "", {}
  for _, chunk in ipairs(chunks) do
    local from = #line
    line = line .. chunk[1]:gsub("\n", " ")
    spans[#spans + 1] = chunk[2] and { from, #line, chunk[2] } or nil
  end
  self.lines[row], self.spans[row], self.targets[row], self.fills[row] = line, spans, target, fill
  return self
end

--- Has the lines from `first` on coloured as `language`, once they come into view.
function Block:colour(first, column, language, preamble)
  table.insert(
    self.sources,
    { first = first, last = #self.lines, column = column, language = language, preamble = preamble }
  )
end

--- Adds indented lines. With `more`, only so many: <CR> on the last one then leads to all of them.
---@param options? { group?: string, language?: string, more?: table }
function Block:body(lines, options)
  options = options or {}
  local first, shown = #self.lines + 1, options.more and math.min(#lines, MAX_LINES) or #lines
  for index = 1, shown do
    local line = lines[index]
    if options.more and #line > MAX_LINE then
      self:add(
        { { INDENT .. vim.fn.strcharpart(line, 0, MAX_LINE / 4), options.group }, { " …", "AgentlsMuted" } },
        options.more
      )
    else
      self:add({ { INDENT .. line, options.group } })
    end
  end
  if options.language then
    self:colour(first, #INDENT, options.language)
  end
  if shown < #lines then
    self:add(
      { { INDENT .. "… " .. text.count(#lines - shown, "more line") .. " (<CR>)", "AgentlsMuted" } },
      options.more
    )
  end
  return self
end

local DIFF_GROUPS =
  { ["+"] = { "AgentlsAdded", "AgentlsAddedLine" }, ["-"] = { "AgentlsRemoved", "AgentlsRemovedLine" } }

local function is_blank_context(row)
  return row and row[1] == " " and not row[2]:find("%S")
end

--- The rows of a unified diff as { sign, text, line in the new file }, with a sign of "@" between hunks.
--- Blank context at either end of a hunk is left out: it would read as a gap in the chat.
function Block.diff_rows(diff)
  local rows, number = {}, nil
  local function end_hunk()
    while is_blank_context(rows[#rows]) do
      table.remove(rows)
    end
  end
  for _, line in ipairs(text.lines(diff)) do
    local sign, start = line:sub(1, 1), line:match("^@@ %-%S+ %+(%d+)")
    if start then
      end_hunk()
      rows[#rows + 1] = number and { "@", "", tonumber(start) } or nil
      number = tonumber(start)
    elseif number and sign ~= "\\" then
      local row, starts_hunk = { sign == "" and " " or sign, line:sub(2), number }, not rows[1] or rows[#rows][1] == "@"
      rows[#rows + 1] = not (starts_hunk and is_blank_context(row)) and row or nil
      number = number + (sign == "-" and 0 or 1)
    end
  end
  end_hunk()
  return rows
end

--- Adds the rows of a file's diff, each leading to its line in the file.
function Block:diff(path, rows, more)
  local first = #self.lines + 1
  for _, row in ipairs(vim.list_slice(rows, 1, MAX_LINES)) do
    local groups, target = DIFF_GROUPS[row[1]] or {}, { path = path, line = row[3] }
    if row[1] == "@" then
      self:add({ { INDENT .. "⋮", "AgentlsMuted" } }, target)
    else
      self:add({ { row[1] .. " ", groups[1] }, { row[2] } }, target, groups[2])
    end
  end
  self:colour(first, 2, { path = path })
  if #rows > MAX_LINES then
    self:add({ { INDENT .. "… " .. text.count(#rows - MAX_LINES, "more line") .. " (<CR>)", "AgentlsMuted" } }, more)
  end
  return self
end

--- Parses what `row` belongs to, unless that is done.
function Block:prepare(row)
  for _, source in ipairs(self.sources) do
    if not source.done and source.first <= row and row <= source.last then
      source.done = true
      local lines = { source.preamble }
      local offset = source.first - 1 - #lines
      for index = source.first, source.last do
        table.insert(lines, self.lines[index]:sub(source.column + 1))
      end
      syntax.capture(lines, source.language, function(line, from, to, group, conceal)
        if line + offset >= source.first then
          table.insert(self.spans[line + offset], { from + source.column, to + source.column, group, conceal })
        end
      end)
    end
  end
end

return Block
