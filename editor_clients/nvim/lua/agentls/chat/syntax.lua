--- Tree-sitter highlights for a piece of text. Pieces are parsed alone and only once seen: a parser over the whole
--- chat would cost more with every message, and one unclosed code fence would colour all that follows.
local M = {}

local MAX_BYTES = 20000
local UNSEEN = { spell = true, nospell = true, none = true }
--- A link keeps its address: the user should see where it leads, and long concealed text breaks the wrapping.
local CONCEALED = { emphasis_delimiter = true, code_span_delimiter = true }

local function language_of(source)
  local filetype = type(source) == "table" and vim.filetype.match({ filename = source.path }) or source
  local language = type(filetype) == "string" and vim.treesitter.language.get_lang(filetype)
  return language and vim.treesitter.language.add(language) and language or nil
end

local function capture(lines, source, found)
  local content, language = table.concat(lines, "\n") .. "\n", language_of(source)
  if not language or #content > MAX_BYTES then
    return
  end
  local parser = vim.treesitter.get_string_parser(content, language)
  parser:parse(true)
  parser:for_each_tree(function(tree, owner)
    local query = vim.treesitter.query.get(owner:lang(), "highlights")
    if not query then
      return
    end
    for id, node in query:iter_captures(tree:root(), content) do
      local name = query.captures[id]
      if not UNSEEN[name] and name:sub(1, 1) ~= "_" then
        local conceal = CONCEALED[node:type()] and "" or nil
        local first_row, first_column, last_row, last_column = node:range()
        for row = first_row, math.min(last_row, #lines - 1) do
          local from, to = row == first_row and first_column or 0, row == last_row and last_column or #lines[row + 1]
          if from < to then
            found(row + 1, from, to, "@" .. name .. "." .. owner:lang(), conceal)
          end
        end
      end
    end
  end)
end

--- Calls `found(line, first column, end column, group, conceal)` for each highlight.
---@param source string|{ path: string } a filetype, or the file whose type it is
function M.capture(lines, source, found)
  pcall(capture, lines, source, found) -- a parser that does not fit its queries must not break the chat
end

--- Loads Markdown's parsers and queries, which would otherwise hold up the first frame of an answer.
function M.warm()
  M.capture({ "*a*" }, "markdown", function() end)
end

return M
